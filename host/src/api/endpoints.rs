//! Setting the URLs of skills' endpoints, as an admin or as a user.

use super::operator::Operator;
use super::user::User;
use crate::catalog::EndpointUrl;
use crate::types::{BaseUrl, Result, Scope, SkillId};

impl Operator {
    /// Sets the URL of an endpoint that the skill declares. It counts before any that users set for themselves.
    /// A secret that was stored for another origin does not follow it.
    pub async fn set_endpoint(
        &self,
        skill: &SkillId,
        name: &str,
        scope: &Scope,
        url: &BaseUrl,
    ) -> Result<EndpointUrl> {
        self.host.parts.catalog.endpoints.set(&self.actor, skill, name, scope, url).await
    }

    /// Removes a scope's URL of an endpoint.
    pub async fn remove_endpoint(&self, skill: &SkillId, name: &str, scope: &Scope) -> Result<()> {
        self.host.parts.catalog.endpoints.remove(&self.actor, skill, name, scope).await
    }
}

impl User {
    /// Sets the user's own URL of an endpoint. Fails with `denied` if an admin has set one for them, and unless it
    /// is https and public.
    pub async fn set_endpoint(
        &self,
        skill: &SkillId,
        name: &str,
        url: &BaseUrl,
    ) -> Result<EndpointUrl> {
        self.host.parts.catalog.endpoints.set(&self.actor, skill, name, &self.scope, url).await
    }

    /// Removes the user's own URL of an endpoint. Fails with `not_found` if they have set none.
    pub async fn remove_endpoint(&self, skill: &SkillId, name: &str) -> Result<()> {
        self.host.parts.catalog.endpoints.remove(&self.actor, skill, name, &self.scope).await
    }
}
