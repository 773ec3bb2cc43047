//! Who gets to run when the host is full.
//!
//! Calls are served in order of arrival, but one skill never holds more than three quarters of the
//! places or half of the queue, so there is always room for another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Concurrency, Result, SkillId};

/// The right to run one instance, and those that it calls.
pub(crate) struct Place {
    _permits: [OwnedSemaphorePermit; 2],
}

struct Share {
    places: Arc<Semaphore>,
    queue: Arc<Semaphore>,
}

impl Share {
    fn new(places: u32, queue: u32) -> Self {
        Self {
            places: Arc::new(Semaphore::new(places as usize)),
            queue: Arc::new(Semaphore::new(queue as usize)),
        }
    }
}

pub(crate) struct Places {
    limits: Concurrency,
    all: Share,
    by_skill: RwLock<HashMap<SkillId, Share>>,
}

impl Places {
    pub(super) fn new(limits: &Concurrency) -> Self {
        Self {
            limits: limits.clone(),
            all: Share::new(limits.calls, limits.queue),
            by_skill: RwLock::default(),
        }
    }

    pub async fn take(&self, skill: &SkillId) -> Result<Place> {
        let own = || self.share(skill, |share| &share.places);
        if let (Ok(first), Ok(second)) =
            (own().try_acquire_owned(), self.all.places.clone().try_acquire_owned())
        {
            return Ok(Place { _permits: [first, second] });
        }
        let _spot = self.join_queue(skill)?;
        let wait = async {
            Some([
                own().acquire_owned().await.ok()?,
                self.all.places.clone().acquire_owned().await.ok()?,
            ])
        };
        let permits = Box::pin(tokio::time::timeout(
            Duration::from_millis(self.limits.queue_timeout_ms.into()),
            wait,
        ))
        .await;
        Ok(Place {
            _permits: permits.ok().flatten().ok_or_else(|| busy("no place came free in time"))?,
        })
    }

    /// Counts a waiting call against the queue's bounds, until the result is dropped.
    pub fn join_queue(&self, skill: &SkillId) -> Result<[OwnedSemaphorePermit; 2]> {
        match (
            self.share(skill, |share| &share.queue).try_acquire_owned(),
            self.all.queue.clone().try_acquire_owned(),
        ) {
            (Ok(own), Ok(any)) => Ok([own, any]),
            _ => Err(busy("so is its queue")),
        }
    }

    /// How many places nobody holds.
    pub fn free(&self) -> usize {
        self.all.places.available_permits()
    }

    fn share(&self, skill: &SkillId, part: fn(&Share) -> &Arc<Semaphore>) -> Arc<Semaphore> {
        if let Some(share) = self.by_skill.read().get(skill) {
            return part(share).clone();
        }
        let new = || Share::new((self.limits.calls * 3 / 4).max(1), self.limits.queue.div_ceil(2));
        part(self.by_skill.write().entry(skill.clone()).or_insert_with(new)).clone()
    }
}

fn busy(why: &str) -> crate::Error {
    err!(Busy, "the host is full and {why}; try again shortly").with("retryable", true)
}
