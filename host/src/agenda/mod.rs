//! What is to happen later: schedules, jobs with their journals, and the outbox.
//!
//! This module stores them and runs nothing, so that capabilities can write here while `background`
//! and `workflow`, which run skills, sit above the call path.

mod events;
mod firing;
mod jobs;
mod journal;
mod leases;
mod outbox;
mod repeats;
mod schedules;
mod setbacks;
mod slots;
mod table;
mod users;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

pub(crate) use events::Event;
pub use events::Fired;
pub use jobs::{Job, JobStatus};
pub(crate) use jobs::{Order, Overlap};
pub(crate) use journal::{Effect, Entry, Journal};
pub(crate) use leases::{Lease, Leased};
pub use outbox::{Notification, NotificationKind};
pub(crate) use repeats::{Delivered, RequestKey};
pub use schedules::{NewSchedule, Schedule};
pub use setbacks::Retry;
pub(crate) use setbacks::Setback;
pub(crate) use slots::Slots;
pub use table::Filter;
pub(crate) use table::{Table, owned, reachable, sound, sound_page};
pub(crate) use users::{lock_user, note_activity};

use crate::catalog::Catalog;
use crate::store::Home;

/// How many rows one transaction works through, so that other writers get their turn.
pub(crate) const BATCH: usize = 200;

pub(crate) struct Agenda {
    pub catalog: Arc<Catalog>,
    node: leases::Node,
    /// The time of the last look for what is due. Before the first, the clock may have shown any.
    pub looked_at: AtomicI64,
}

impl Agenda {
    pub fn new(catalog: Arc<Catalog>, home: &Home) -> Self {
        Self { catalog, node: leases::Node::new(home), looked_at: i64::MAX.into() }
    }

    /// The pause after so many failures in a row. Up to a quarter is added at random, so that what
    /// failed together does not come back together.
    pub fn backoff(&self, failures: u64) -> Duration {
        let first = Duration::from_millis(self.catalog.settings.background.backoff_ms.into());
        let pause =
            (first * (1 << failures.saturating_sub(1).min(20))).min(Duration::from_hours(1));
        pause + pause * u32::from(crate::store::random::<1>()[0]) / 1024
    }
}
