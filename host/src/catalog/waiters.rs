//! Jobs that are parked until an operator or a user acts. The action itself wakes them, so waiting
//! costs nothing.

use std::fmt;

use super::changes::Change;
use crate::storage::{self, Tx};
use crate::types::SkillId;

/// What a parked job waits for.
pub(crate) enum Awaited {
    /// That this skill and its publisher are enabled.
    Enabling(SkillId),
    /// A change to this guard that lets it answer; or with none, that the hook answers or a damaged row goes. The job also tries again by itself.
    Guard(Option<SkillId>),
    /// A grant or a secret for this skill.
    Access(SkillId),
    /// A person's decision on this approval request or task.
    Person(String),
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enabling(skill) => write!(f, "enabling:{skill}"),
            Self::Guard(guard) => write!(f, "guard:{}", guard.as_ref().map_or("", SkillId::as_str)),
            Self::Access(skill) => write!(f, "terms:{skill}"),
            Self::Person(id) => write!(f, "decision:{id}"),
        }
    }
}

impl Awaited {
    /// Call this within an edit, whose number tells a job that is about to park that it is too late.
    pub fn wake(&self, tx: &mut Tx, now: i64) {
        self.wake_for(tx, None, now);
    }

    fn wake_for(&self, tx: &mut Tx, user: Option<&str>, now: i64) {
        storage::jobs::wake(tx, &self.to_string(), &self.to_string(), user, now);
    }
}

impl Change {
    pub(super) fn wake_waiters(&self, tx: &mut Tx, now: i64) {
        match self {
            Self::Skill(id) => {
                Awaited::Guard(Some(id.clone())).wake(tx, now);
                Awaited::Enabling(id.clone()).wake(tx, now);
            }
            Self::Publisher(name) => {
                for kind in ["guard", "enabling"] {
                    storage::jobs::wake(
                        tx,
                        &format!("{kind}:{name}/"),
                        &format!("{kind}:{name}/~"),
                        None,
                        now,
                    );
                }
            }
            Self::Scope(id, scope) => {
                Awaited::Guard(Some(id.clone())).wake(tx, now);
                Awaited::Access(id.clone()).wake_for(tx, scope.user(), now);
            }
            Self::ApiKey(_) | Self::Users | Self::Runtime | Self::MasterKey | Self::Everything => {}
        }
    }
}
