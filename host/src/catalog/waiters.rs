//! Jobs that are parked until an operator or a user acts. The action itself wakes them, so waiting
//! costs nothing.

use std::fmt;

use super::Change;
use crate::store::{Tx, sql};
use crate::{Result, SkillId};

/// What a parked job waits for.
pub(crate) enum Awaited {
    /// That this skill and its publisher are enabled.
    Enabling(SkillId),
    /// A change to this guard, or with none to the hook, that lets it answer. The job also tries again by itself.
    Guard(Option<SkillId>),
    /// A grant or a secret for this skill.
    Terms(SkillId),
    /// A person's decision on this approval request or task.
    Decision(String),
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enabling(skill) => write!(f, "enabling:{skill}"),
            Self::Guard(guard) => write!(f, "guard:{}", guard.as_ref().map_or("", SkillId::as_str)),
            Self::Terms(skill) => write!(f, "terms:{skill}"),
            Self::Decision(id) => write!(f, "decision:{id}"),
        }
    }
}

impl Awaited {
    /// Call this within an edit, whose number tells a job that is about to park that it is too late.
    pub async fn wake(&self, tx: &mut Tx, now: i64) -> Result<()> {
        wake_between(tx, &self.to_string(), &self.to_string(), None, now).await
    }
}

impl Change {
    pub(super) async fn wake_waiters(&self, tx: &mut Tx, now: i64) -> Result<()> {
        match self {
            Self::Skill(id) | Self::Terms(id, _) => {
                Awaited::Guard(Some(id.clone())).wake(tx, now).await?
            }
            Self::Publisher(name) => {
                wake_between(tx, &format!("guard:{name}/"), &format!("guard:{name}/~"), None, now)
                    .await?;
            }
            _ => {}
        }
        match self {
            Self::Skill(id) => Awaited::Enabling(id.clone()).wake(tx, now).await,
            Self::Publisher(name) => {
                wake_between(
                    tx,
                    &format!("enabling:{name}/"),
                    &format!("enabling:{name}/~"),
                    None,
                    now,
                )
                .await
            }
            Self::Terms(id, scope) => {
                let key = Awaited::Terms(id.clone()).to_string();
                wake_between(tx, &key, &key, scope.user(), now).await
            }
            Self::ApiKey(_) | Self::Everything => Ok(()),
        }
    }
}

async fn wake_between(
    tx: &mut Tx,
    first: &str,
    last: &str,
    user: Option<&str>,
    now: i64,
) -> Result<()> {
    let update = "UPDATE jobs SET status = 'queued', waits_for = NULL, due_at = $4
        WHERE waits_for >= $1 AND waits_for <= $2 AND ($3 IS NULL OR user_id = $3)";
    sql(update).bind(first).bind(last).bind(user).bind(now).run(&mut **tx).await.map(drop)
}
