//! Which jobs a worker runs next.
//!
//! A free slot goes to the job whose user, skill, publisher and organization hold the fewest, and then to the oldest. The
//! last slots are kept for those who hold none, so that slow jobs never make everyone wait.

use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::storage::jobs::{DueJob, Excluded};
use crate::storage::{self, Storage};
use crate::types::Result;

/// How many of the oldest jobs are compared, beyond those that there is room for.
const CHOICE: usize = 16;

/// A job's share of a worker, until it is dropped.
pub(super) type Slot = Arc<DueJob>;

/// How many of the slots that are held are a job's user's, its skill's, its publisher's and its organization's.
fn load(job: &DueJob, held: &[Slot]) -> [usize; 4] {
    let count =
        |is_alike: &dyn Fn(&DueJob) -> bool| held.iter().filter(|other| is_alike(other)).count();
    [
        count(&|other| (&other.org, &other.user_id) == (&job.org, &job.user_id)),
        count(&|other| other.skill == job.skill),
        count(&|other| other.skill.split('/').next() == job.skill.split('/').next()),
        count(&|other| other.org == job.org),
    ]
}

pub(crate) struct Slots {
    size: usize,
    held: Vec<Weak<DueJob>>,
    /// Looking past a long queue reads all of it, so that gets a tenth of the time at most.
    look_further_at: Instant,
}

impl Slots {
    pub fn new(size: u32) -> Self {
        Self { size: size as usize, held: Vec::new(), look_further_at: Instant::now() }
    }

    /// The last eighth of the slots is for a user and a skill that both hold none, and the eighth before it for a user
    /// who holds none. No organization or publisher gets them all. Suspects run one at a time, so that the job that kills
    /// its worker takes no other down with it twice.
    fn admits(&self, candidate: &DueJob, held: &[Slot]) -> bool {
        let (free, eighth) = (self.size - held.len(), self.size / 8);
        let [by_user, by_skill, by_publisher, by_org] = load(candidate, held);
        let kept = match (by_user, by_skill) {
            // Callers with no organization are all that most hosts have.
            (0, 0)
                if by_publisher == held.len()
                    || (by_org == held.len() && !candidate.org.is_empty()) =>
            {
                eighth.min(1)
            }
            (0, 0) => 0,
            (0, _) => eighth,
            _ => eighth + eighth.max(1),
        };
        free > kept && !(candidate.is_suspect && held.iter().any(|other| other.is_suspect))
    }

    pub(super) async fn choose(&mut self, storage: &Storage) -> Result<Vec<Slot>> {
        let mut held: Vec<Slot> = self.held.iter().filter_map(Weak::upgrade).collect();
        let (running, wanted) = (held.len(), self.size - held.len() + CHOICE);
        if running == self.size {
            return Ok(Vec::new());
        }
        let now = storage.clock.millis();
        let mut candidates = storage::jobs::due(storage, now, Excluded::default(), wanted).await?;
        let started = Instant::now();
        if candidates.len() == wanted && started >= self.look_further_at {
            let first: Vec<_> = held.iter().map(|slot| &**slot).chain(&candidates[..1]).collect();
            let mut further = Vec::new();
            let (users, none) = (&first[..], &[][..]);
            for (skills, orgs) in [(none, none), (users, none), (none, users)] {
                let found =
                    storage::jobs::due(storage, now, Excluded { users, skills, orgs }, wanted)
                        .await?;
                let is_all = found.len() < wanted && skills.is_empty();
                further.extend(found);
                if is_all {
                    break;
                }
            }
            candidates.extend(further);
            self.look_further_at = started + 10 * started.elapsed();
        }
        loop {
            candidates.retain(|candidate| held.iter().all(|slot| slot.id != candidate.id));
            let admitted = candidates
                .iter()
                .enumerate()
                .filter(|(_, candidate)| self.admits(candidate, &held));
            let Some((best, _)) = admitted.min_by_key(|(_, candidate)| {
                let [user, skill, publisher, org] = load(candidate, &held);
                (user, skill, publisher + org)
            }) else {
                break;
            };
            held.push(Arc::new(candidates.remove(best)));
        }
        self.held = held.iter().map(Arc::downgrade).collect();
        Ok(held.split_off(running))
    }
}
