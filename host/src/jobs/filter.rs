//! Listing sessions, tasks, schedules, jobs and notifications.

use serde::Serialize;
use serde_json::json;

use crate::catalog::Actor;
use crate::storage::Storage;
use crate::storage::work::{self, Record, RowFilter, Weight};
use crate::types::{Result, SkillId, check_id};

/// Which sessions, tasks, schedules, jobs or notifications to list, newest first.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Filter<S = ()> {
    /// Of this skill.
    pub skill: Option<SkillId>,
    /// Of this user. With `org`, an empty one stands for its callers with no user.
    pub user: Option<String>,
    /// Of this organization.
    pub org: Option<String>,
    /// With this status or stage.
    pub status: Option<S>,
    /// Older than the one with this id, for the next page.
    pub before: Option<String>,
    /// At most this many; 100 by default.
    pub limit: Option<u32>,
}

impl<S> Default for Filter<S> {
    fn default() -> Self {
        Self { skill: None, user: None, org: None, status: None, before: None, limit: None }
    }
}

impl<S: Serialize> Filter<S> {
    /// What `read` makes of the rows that pass, and that `actor` may see.
    pub(crate) async fn list<R: Record, T>(
        &self,
        storage: &Storage,
        actor: &Actor,
        read: impl Fn(R, &mut Weight) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (reach, status) = (actor.reach()?, json!(self.status));
        let user = self.user.as_ref().filter(|user| !user.is_empty() || self.org.is_none());
        [user, self.org.as_ref(), self.before.as_ref()]
            .into_iter()
            .flatten()
            .try_for_each(|id| check_id(id))?;
        let tests = vec![
            ("user_id", reach.user),
            ("user_id", self.user.as_deref()),
            ("skill", self.skill.as_ref().map(SkillId::as_str)),
            ("status", status.as_str()),
            ("org", self.org.as_deref()),
            ("org", reach.org),
            ("group_id", reach.group),
            ("conversation", reach.conversation),
        ];
        let rows =
            RowFilter { tests, after: None, before: self.before.as_deref(), limit: self.limit };
        work::page(storage, &rows, read).await
    }
}
