//! What is to happen later: schedules, jobs with their journals, and the outbox.
//!
//! This module stores them and runs nothing, so that capabilities can write here while `worker`
//! and `sessions`, which run skills, sit above the executor.

mod events;
mod failures;
mod filter;
mod firing;
mod job;
mod journal;
mod leases;
mod outbox;
mod queue;
mod request_keys;
mod schedules;
mod slots;

use std::sync::Arc;

pub use events::Fired;
pub(crate) use events::{Event, Events};
pub use failures::Retry;
pub(crate) use failures::{Failures, JobFailure};
pub use filter::Filter;
pub use job::Job;
pub(crate) use job::JobSpec;
pub(crate) use journal::{Effect, Journal, JournalEntry};
pub(crate) use leases::{Lease, Leased, Leases};
pub use outbox::Notification;
pub(crate) use outbox::Outbox;
pub(crate) use queue::{Overlap, Queue};
pub(crate) use request_keys::{Delivered, RequestKey, RequestKeys};
pub(crate) use schedules::Schedules;
pub use schedules::{NewSchedule, Schedule};
pub(crate) use slots::Slots;

use crate::catalog::Catalog;
use crate::config::Settings;
use crate::storage::{Home, Storage};

/// The parts of this module, for the public handles. Any other user is given the one that it needs.
pub(crate) struct Jobs {
    pub outbox: Arc<Outbox>,
    pub queue: Arc<Queue>,
    pub leases: Arc<Leases>,
    pub failures: Arc<Failures>,
    pub request_keys: Arc<RequestKeys>,
    pub schedules: Arc<Schedules>,
    pub events: Arc<Events>,
}

impl Jobs {
    pub fn new(
        storage: &Storage,
        settings: &Arc<Settings>,
        catalog: &Catalog,
        home: &Home,
    ) -> Self {
        let (storage, settings, editor) =
            (|| storage.clone(), || settings.clone(), || catalog.editor.clone());
        let outbox =
            Arc::new(Outbox { storage: storage(), settings: settings(), editor: editor() });
        let queue = Arc::new(Queue {
            storage: storage(),
            settings: settings(),
            editor: editor(),
            outbox: outbox.clone(),
        });
        let request_keys = Arc::new(RequestKeys { storage: storage(), settings: settings() });
        let (queue, keys) = (|| queue.clone(), || request_keys.clone());
        let resolver = catalog.resolver.clone();
        Self {
            leases: Leases::new(storage(), settings(), catalog.changes.clone(), queue(), home)
                .into(),
            failures: Failures {
                storage: storage(),
                settings: settings(),
                editor: editor(),
                queue: queue(),
                outbox: outbox.clone(),
            }
            .into(),
            schedules: Schedules {
                storage: storage(),
                settings: settings(),
                editor: editor(),
                resolver,
                queue: queue(),
                keys: keys(),
            }
            .into(),
            events: Events {
                storage: storage(),
                lease_time: settings().background.lease_time(),
                queue: queue(),
                keys: keys(),
            }
            .into(),
            request_keys: keys(),
            queue: queue(),
            outbox,
        }
    }
}
