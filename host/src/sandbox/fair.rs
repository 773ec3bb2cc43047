//! A semaphore whose permits and queue are shared fairly among callers, publishers and skills.
//!
//! A permit cannot be taken back, so each party has a cap that leaves room for the others. A freed
//! permit goes to the waiter whose parties hold the fewest. When the queue is full, the parties with
//! the most waiters lose their newest one.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::types::{Caller, SkillId};

/// Parties are counted by hash, as in stochastic fair queueing, so that taking a permit allocates
/// nothing. Two that collide share one share.
const BUCKETS: usize = 1 << 18;
/// The kinds of party, in the order of [`Parties`].
const KINDS: usize = 6;
const USER: usize = 1;
const SKILL: usize = 3;

/// The counters of one request's organization, user, publisher and skill, and of its organization's
/// use of that publisher and of that skill.
#[derive(Clone, Copy)]
struct Parties([usize; KINDS]);

impl Parties {
    /// Their counts in the order that decides who comes first.
    fn load(&self, counts: &[u32]) -> [u32; 4] {
        std::array::from_fn(|kind| counts[self.0[kind]])
    }

    fn count(&self, counts: &mut [u32], change: i32) {
        for counter in self.0 {
            counts[counter] = counts[counter].wrapping_add_signed(change);
        }
    }
}

/// The most permits that each party may hold, and the most requests that may wait.
pub(super) struct Shares {
    pub permits: u32,
    pub org: u32,
    pub publisher: u32,
    pub skill: u32,
    pub org_and_publisher: u32,
    pub org_and_skill: u32,
    /// How many of the last permits under each cap are kept for users who hold none.
    pub reserved: u32,
    pub queue: u32,
    pub queue_of_skill: u32,
}

#[derive(PartialEq)]
enum Wants {
    Permit,
    /// Only room in the queue, while it waits for something else.
    Room,
}

struct Waiter {
    parties: Parties,
    arrival: u64,
    wants: Wants,
    /// Sending grants a permit, and dropping turns the waiter away.
    wake: oneshot::Sender<()>,
}

struct State {
    shares: Shares,
    taken: u32,
    held: Vec<u32>,
    waiting: Vec<u32>,
    /// By user, the tick at which a waiter of theirs was last served.
    served: Vec<u64>,
    /// In order of arrival. None of them may take a permit.
    waiters: VecDeque<Waiter>,
    tick: u64,
}

impl State {
    fn may_take(&self, parties: &Parties) -> bool {
        let [org, user, publisher, skill, org_and_publisher, org_and_skill] =
            parties.0.map(|counter| self.held[counter]);
        let shares = &self.shares;
        let margin = if user == 0 { 0 } else { shares.reserved };
        [
            (self.taken, shares.permits),
            (org, shares.org),
            (publisher, shares.publisher),
            (skill, shares.skill),
            (org_and_publisher, shares.org_and_publisher),
            (org_and_skill, shares.org_and_skill),
        ]
        .iter()
        .all(|(held, cap)| held + margin < *cap)
    }

    fn take(&mut self, parties: &Parties) {
        self.taken += 1;
        parties.count(&mut self.held, 1);
    }

    fn release(&mut self, parties: &Parties) {
        self.taken -= 1;
        parties.count(&mut self.held, -1);
        while let Some(waiter) = self.next_in_turn().and_then(|index| self.remove(index)) {
            self.take(&waiter.parties);
            self.tick += 1;
            self.served[waiter.parties.0[USER] % BUCKETS] = self.tick;
            // A `Spot` keeps its receiver until it has left the queue.
            let _ = waiter.wake.send(());
        }
    }

    fn next_in_turn(&self) -> Option<usize> {
        let ready = self.waiters.iter().enumerate();
        let ready = ready
            .filter(|(_, waiter)| waiter.wants == Wants::Permit && self.may_take(&waiter.parties));
        // Among equals, a user who has just been served goes to the back.
        let first = ready.min_by_key(|(_, Waiter { parties, arrival, .. })| {
            (parties.load(&self.held), self.served[parties.0[USER] % BUCKETS].max(*arrival))
        });
        first.map(|(index, _)| index)
    }

    fn join(&mut self, parties: Parties, wants: Wants) -> (u64, oneshot::Receiver<()>) {
        let (wake, woken) = oneshot::channel();
        self.tick += 1;
        self.waiters.push_back(Waiter { parties, arrival: self.tick, wants, wake });
        parties.count(&mut self.waiting, 1);

        let skill = parties.0[SKILL];
        let skill_is_over = self.waiting[skill] > self.shares.queue_of_skill;
        if skill_is_over || self.waiters.len() > self.shares.queue as usize {
            let rivals = self.waiters.iter().enumerate();
            let loser = rivals
                .filter(|(_, waiter)| !skill_is_over || waiter.parties.0[SKILL] == skill)
                .max_by_key(|(_, waiter)| (waiter.parties.load(&self.waiting), waiter.arrival))
                .map(|(index, _)| index);
            drop(loser.and_then(|index| self.remove(index)));
        }
        (self.tick, woken)
    }

    fn remove(&mut self, index: usize) -> Option<Waiter> {
        let waiter = self.waiters.remove(index)?;
        waiter.parties.count(&mut self.waiting, -1);
        Some(waiter)
    }
}

pub(super) struct FairSemaphore {
    state: Arc<Mutex<State>>,
    hasher: RandomState,
}

/// It is given back when dropped.
pub(crate) struct Permit {
    state: Arc<Mutex<State>>,
    parties: Parties,
}

/// A request's room in the queue, until it is dropped.
pub(super) struct Spot {
    state: Arc<Mutex<State>>,
    parties: Parties,
    arrival: u64,
    woken: oneshot::Receiver<()>,
}

impl FairSemaphore {
    pub fn new(shares: Shares) -> Self {
        let state = State {
            shares,
            taken: 0,
            held: vec![0; KINDS * BUCKETS],
            waiting: vec![0; KINDS * BUCKETS],
            served: vec![0; BUCKETS],
            waiters: VecDeque::new(),
            tick: 0,
        };
        Self { state: Arc::new(Mutex::new(state)), hasher: RandomState::new() }
    }

    /// A permit if the request may have one at once, and otherwise its spot in the queue.
    pub fn request(&self, caller: &Caller, skill: &SkillId) -> Result<Permit, Spot> {
        let (parties, mut state) = (self.parties(caller, skill), self.state.lock());
        if state.may_take(&parties) {
            state.take(&parties);
            return Ok(Permit { state: self.state.clone(), parties });
        }
        let (arrival, woken) = state.join(parties, Wants::Permit);
        Err(Spot { state: self.state.clone(), parties, arrival, woken })
    }

    /// Room in the queue for a request that waits for something other than a permit.
    pub fn stand_by(&self, caller: &Caller, skill: &SkillId) -> Spot {
        let parties = self.parties(caller, skill);
        let (arrival, woken) = self.state.lock().join(parties, Wants::Room);
        Spot { state: self.state.clone(), parties, arrival, woken }
    }

    pub fn free(&self) -> usize {
        let state = self.state.lock();
        (state.shares.permits - state.taken) as usize
    }

    fn parties(&self, caller: &Caller, skill: &SkillId) -> Parties {
        let hasher = &self.hasher;
        let user = match &caller.user {
            Some(user) => hasher.hash_one(user),
            None => hasher.hash_one((&caller.agent, &caller.group, &caller.conversation)),
        };
        let (org, publisher, skill) = (
            hasher.hash_one(&caller.org),
            hasher.hash_one(skill.publisher()),
            hasher.hash_one(skill),
        );
        let hashes = [org, org ^ user, publisher, skill, org ^ publisher, org ^ skill];
        Parties(std::array::from_fn(|kind| kind * BUCKETS + hashes[kind] as usize % BUCKETS))
    }
}

impl Spot {
    /// Waits for a permit. There is none for a request that has lost its room in the queue.
    pub async fn permit(mut self) -> Option<Permit> {
        (&mut self.woken).await.ok()?;
        Some(Permit { state: self.state.clone(), parties: self.parties })
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.state.lock().release(&self.parties);
    }
}

impl Drop for Spot {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        match state.waiters.binary_search_by_key(&self.arrival, |waiter| waiter.arrival) {
            Ok(index) => drop(state.remove(index)),
            // The permit came just as the request gave up.
            Err(_) if self.woken.try_recv().is_ok() => state.release(&self.parties),
            Err(_) => {}
        }
    }
}
