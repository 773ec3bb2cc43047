//! What a user can see of their own: their skills, and what they have given to those.

use super::User;
use crate::catalog::{UserAccess, UserSkill};
use crate::storage;
use crate::types::{Page, Paged, Result, Scope};

impl User {
    /// One page of the skills that the user has or could turn on, by id. Each word of `query` must be in a skill's id,
    /// name, description or keywords.
    pub async fn skills(&self, query: &str, page: &Page) -> Result<Paged<UserSkill>> {
        self.host.parts.catalog.user_skills(&self.caller(), query, page).await
    }

    /// Those of the user's scopes that the handle reaches.
    pub(super) async fn scopes(&self) -> Result<Vec<Scope>> {
        match self.actor.reach()?.org {
            Some(_) => Ok(vec![self.scope.clone()]),
            None => {
                storage::scopes::of_user(self.host.parts.storage.reader(), self.caller().user_id())
                    .await
            }
        }
    }

    /// The user's consents, connected accounts, endpoints and webhooks.
    pub async fn access(&self) -> Result<UserAccess> {
        self.host.parts.catalog.user_access(&self.scopes().await?).await
    }
}
