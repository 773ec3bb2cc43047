//! The transaction that every change to the catalog goes through.

use std::fmt;

use serde_json::Value;

use super::{Catalog, Change};
use crate::caller::{Tenants, check_id};
use crate::store::{Tx, sql};
use crate::{Caller, Result, Scope, SkillId};

/// The counter that numbers edits.
pub(crate) const EDITS: &str = "audit";

/// Who takes an action.
#[derive(Debug, Clone)]
pub(crate) enum Actor {
    Admin(String),
    /// Acts in their own scope only, which the `User` handle sees to. If the caller has a group or a
    /// conversation, it reaches only the work that began there.
    User(Box<Caller>, Tenants),
}

impl Actor {
    /// Also keeps an empty id from standing for those who have none.
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Admin(name) => check_id(name),
            Self::User(caller, _) => caller.check(),
        }
    }

    /// The columns that say whose a row is, each with the value to which the actor is confined.
    pub fn confinement(&self) -> [(&'static str, Option<&str>); 4] {
        let (org, group, conversation) = match self {
            Self::User(caller, Tenants::Own) => {
                (Some(caller.org_id()), caller.group.as_deref(), caller.conversation.as_deref())
            }
            _ => (None, None, None),
        };
        [
            ("user_id", self.user()),
            ("org", org),
            ("group_id", group),
            ("conversation", conversation),
        ]
    }

    /// The user to whose records the actor is confined.
    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Admin(_) => None,
            Self::User(caller, _) => Some(caller.user.as_deref().unwrap_or_default()),
        }
    }
}

impl Actor {
    /// Checks a scope to store something for. A user's comes from the embedding server, and is exact.
    pub(super) fn check_scope(&self, scope: &Scope) -> Result<()> {
        if self.user().is_some() { scope.check() } else { scope.check_typed() }
    }

    /// The scope whose rows marked `org_unknown` go too, when the actor removes something from `scope`.
    pub(super) fn also_removes_from<'a>(&self, scope: &'a Scope) -> &'a Scope {
        if self.user().is_some() { scope.in_any_org() } else { scope }
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admin(name) => write!(f, "admin:{name}"),
            Self::User(..) => write!(f, "user:{}", self.user().unwrap_or_default()),
        }
    }
}

/// A write that cannot commit without an audit entry.
///
/// One runs at a time across all nodes, so what it reads still holds when it commits, and the change
/// log is numbered in the order of commits.
pub(crate) struct Edit<'a> {
    pub tx: Tx,
    catalog: &'a Catalog,
    actor: &'a Actor,
    seq: i64,
    changes: Vec<Change>,
}

impl Catalog {
    pub async fn edit<'a>(&'a self, actor: &'a Actor) -> Result<Edit<'a>> {
        actor.check()?;
        let mut tx = self.store.write().await?;
        let seq = tx.count(EDITS, 1).await?;
        Ok(Edit { tx, catalog: self, actor, seq, changes: Vec::new() })
    }
}

impl Edit<'_> {
    pub fn changed(mut self, change: Change) -> Self {
        self.changes.push(change);
        self
    }

    /// For a removal from `scope`, and from the one that [`Actor::also_removes_from`] gave.
    pub(super) fn changed_terms(mut self, id: &SkillId, scope: &Scope, wider: &Scope) -> Self {
        let scopes = [Some(scope), (wider != scope).then_some(wider)].into_iter().flatten();
        self.changes.extend(scopes.map(|scope| Change::Terms(id.clone(), scope.clone())));
        self
    }

    /// Commits. The change is in force in this process when this returns.
    pub async fn commit(
        mut self,
        action: &str,
        subject: impl ToString,
        scope: Option<&Scope>,
        detail: Value,
    ) -> Result<()> {
        sql("INSERT INTO audit (seq, happened_at, actor, action, subject, scope, detail) VALUES ($1, $2, $3, $4, $5, $6, $7)")
            .bind(self.seq)
            .bind(self.catalog.clock.millis())
            .text(self.actor)
            .bind(action)
            .bind(subject.to_string())
            .optional_text(scope)
            .text(detail)
            .run(&mut *self.tx)
            .await?;
        for change in &self.changes {
            change.log(&mut self.tx).await?;
            change.wake_waiters(&mut self.tx, self.catalog.clock.millis()).await?;
        }
        self.tx.commit().await?;
        self.changes.iter().for_each(|change| self.catalog.apply(change));
        Ok(())
    }
}
