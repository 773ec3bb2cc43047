//! Who takes an action, and how far they reach.

use std::fmt;

use super::migrated;
use crate::storage::Tx;
use crate::storage::scopes::{self, Removal};
use crate::storage::work::Reach;
use crate::types::{Caller, Result, Scope, Tenants, check_id};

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

    /// The work that the actor may see. Fails as [`check`](Self::check) does.
    pub fn reach(&self) -> Result<Reach<'_>> {
        self.check()?;
        Ok(match self {
            Self::User(caller, Tenants::Own) => Reach {
                user: self.user(),
                org: Some(caller.org_id()),
                group: caller.group.as_deref(),
                conversation: caller.conversation.as_deref(),
            },
            _ => Reach { user: self.user(), ..Reach::default() },
        })
    }

    /// Checks a scope to store something for. A user's comes from the embedding server, and is exact.
    pub(super) fn check_scope(&self, scope: &Scope) -> Result<()> {
        if self.user().is_some() { scope.check() } else { scope.check_typed() }
    }

    /// Where the actor takes something from when they remove it from `scope`. A user who names no organization
    /// takes it back in all of theirs.
    pub(super) async fn removals(&self, tx: &mut Tx, scope: &Scope) -> Result<Vec<Removal>> {
        let mut removals = vec![Removal::All(scope.clone())];
        match (self, scope.user(), scope.within()) {
            (Self::User(_, Tenants::All), Some(user), None) => {
                removals = scopes::of_user(tx.reader(), user)
                    .await?
                    .into_iter()
                    .map(Removal::All)
                    .collect();
            }
            (Self::User(..), _, Some(org))
                if migrated::is_open_to(tx, scope.in_any_org(), org).await? =>
            {
                removals.push(Removal::Migrated(scope.in_any_org().clone()));
            }
            _ => {}
        }
        Ok(removals)
    }

    /// The user to whose records the actor is confined.
    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Admin(_) => None,
            Self::User(caller, _) => Some(caller.user.as_deref().unwrap_or_default()),
        }
    }
}
/// [`Actor::reach`], where the host itself is no actor, and sees all.
pub(crate) fn reach_of(actor: Option<&Actor>) -> Result<Reach<'_>> {
    actor.map_or(Ok(Reach::default()), Actor::reach)
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Admin(name) => write!(f, "admin:{name}"),
            Self::User(..) => write!(f, "user:{}", self.user().unwrap_or_default()),
        }
    }
}
