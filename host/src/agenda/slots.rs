//! Which jobs a worker runs next.
//!
//! A free slot goes to the job whose user, skill, publisher and organization hold the fewest, and then to the oldest. The
//! last slots are kept for those who hold none, so that slow jobs never make everyone wait.

use std::sync::{Arc, Weak};
use std::time::Instant;

use sqlx::AssertSqlSafe;

use crate::catalog::Catalog;
use crate::store::{Row, Sql, sql};
use crate::{Result, text};

/// How many of the oldest jobs are compared, beyond those that there is room for.
const CHOICE: usize = 16;

/// A job's share of a worker, until it is dropped.
pub(super) type Slot = Arc<Candidate>;

pub(super) struct Candidate {
    pub job: String,
    skill: String,
    org: String,
    user: String,
    /// It was running when a worker died, and may be the cause.
    is_suspect: bool,
}

impl Candidate {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            job: row.get("id")?,
            skill: row.get("skill")?,
            org: row.get("org")?,
            user: row.get("user_id")?,
            is_suspect: row.flag("is_suspect")?,
        })
    }

    fn publisher(&self) -> Option<&str> {
        self.skill.split('/').next()
    }

    /// How many of `held` are its user's, its skill's, and its publisher's or organization's.
    fn load(&self, held: &[Slot]) -> (usize, usize, usize) {
        let count =
            |is_alike: &dyn Fn(&Self) -> bool| held.iter().filter(|other| is_alike(other)).count();
        (
            count(&|other| (&other.org, &other.user) == (&self.org, &self.user)),
            count(&|other| other.skill == self.skill),
            count(&|other| other.publisher() == self.publisher())
                + count(&|other| other.org == self.org),
        )
    }
}

pub(crate) struct Slots {
    size: usize,
    held: Vec<Weak<Candidate>>,
    /// Looking past a long queue reads all of it, so that gets a tenth of the time at most.
    look_further_at: Instant,
}

impl Slots {
    pub fn new(size: u32) -> Self {
        Self { size: size as usize, held: Vec::new(), look_further_at: Instant::now() }
    }

    /// The last eighth of the slots is for a user and a skill that both hold none, and the eighth before it for a user
    /// who holds none. Suspects run one at a time, so that the job that kills its worker takes no other down with it twice.
    fn admits(&self, candidate: &Candidate, held: &[Slot]) -> bool {
        let (free, eighth) = (self.size - held.len(), self.size / 8);
        let (by_user, by_skill, _) = candidate.load(held);
        let kept = match (by_user, by_skill) {
            (0, 0) => 0,
            (0, _) => eighth,
            _ => eighth + eighth.max(1),
        };
        free > kept && !(candidate.is_suspect && held.iter().any(|other| other.is_suspect))
    }

    pub(super) async fn choose(&mut self, catalog: &Catalog) -> Result<Vec<Slot>> {
        let mut held: Vec<Slot> = self.held.iter().filter_map(Weak::upgrade).collect();
        let (running, wanted) = (held.len(), self.size - held.len() + CHOICE);
        if running == self.size {
            return Ok(Vec::new());
        }
        let mut candidates = due(catalog, wanted, &[], &[]).await?;
        let started = Instant::now();
        if candidates.len() == wanted && started >= self.look_further_at {
            let first: Vec<_> = held.iter().map(|slot| &**slot).chain(&candidates[..1]).collect();
            let others = due(catalog, wanted, &first, &[]).await?;
            let strangers = if others.len() == wanted {
                due(catalog, wanted, &first, &first).await?
            } else {
                Vec::new()
            };
            candidates.extend(others.into_iter().chain(strangers));
            self.look_further_at = started + 10 * started.elapsed();
        }
        loop {
            candidates.retain(|candidate| held.iter().all(|slot| slot.job != candidate.job));
            let admitted = candidates
                .iter()
                .enumerate()
                .filter(|(_, candidate)| self.admits(candidate, &held));
            let Some((best, _)) = admitted.min_by_key(|(_, candidate)| candidate.load(&held))
            else {
                break;
            };
            held.push(Arc::new(candidates.remove(best)));
        }
        self.held = held.iter().map(Arc::downgrade).collect();
        Ok(held.split_off(running))
    }
}

/// The oldest jobs that are due, but for those of the users of `users` and the skills of `skills`.
async fn due(
    catalog: &Catalog,
    limit: usize,
    users: &[&Candidate],
    skills: &[&Candidate],
) -> Result<Vec<Candidate>> {
    let of_users: String = (0..users.len())
        .map(|n| format!(" AND (org <> ${} OR user_id <> ${})", 3 + 2 * n, 4 + 2 * n))
        .collect();
    let marks = text::list((3 + 2 * users.len()..).take(skills.len()).map(|n| format!("${n}")));
    let of_skills =
        if skills.is_empty() { String::new() } else { format!(" AND skill NOT IN ({marks})") };
    let query = format!(
        "SELECT id, skill, org, user_id, CASE WHEN status = 'running' THEN 1 ELSE cut_off END AS is_suspect
        FROM jobs WHERE due_at <= $1{of_users}{of_skills} ORDER BY due_at LIMIT $2"
    );
    let values = users
        .iter()
        .flat_map(|user| [&user.org, &user.user])
        .chain(skills.iter().map(|it| &it.skill));
    let query = sql(AssertSqlSafe(query)).bind(catalog.clock.millis()).number(limit);
    let query = values.map(String::as_str).fold(query, Sql::bind);
    query.all(&catalog.store.pool, Candidate::read).await
}
