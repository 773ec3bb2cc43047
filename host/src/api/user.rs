//! What a user can do for themselves.

use semver::Version;

use super::Host;
use super::work::Work;
use crate::catalog::{
    Actor, Binding, BindingChange, Destination, GrantTerms, OAuth, Preference, SecretInfo,
    SecretValue,
};
use crate::storage::approvals::ApprovalAnswer;
use crate::types::{
    ApprovalRequest, Caller, Origin, Page, Paged, Permission, QuietHours, Result, Scope, SkillId,
    Tenants,
};

/// One user's actions, made by [`Host::user`]. None of them takes a scope, so none can reach further
/// than that user. Each change is audited.
#[derive(Debug, Clone)]
pub struct User {
    pub(super) host: Host,
    pub(super) actor: Actor,
    pub(super) scope: Scope,
}

impl User {
    pub(super) fn new(host: Host, id: String) -> Self {
        Self {
            host,
            actor: Actor::User(Box::new(Caller::user(&id)), Tenants::All),
            scope: Scope::User(id),
        }
    }

    /// The user, in the organization and the chat that the handle is confined to.
    pub(super) fn caller(&self) -> Caller {
        match &self.actor {
            Actor::User(caller, _) => (**caller).clone(),
            Actor::Admin(_) => self.scope.caller(),
        }
    }

    /// Names the user's organization. The handle then reaches only what is theirs in that organization, their
    /// consents, secrets and preferences count there alone, and its own skills exist for them.
    #[must_use]
    pub fn in_org(mut self, org: impl Into<String>) -> Self {
        let org = org.into();
        self.scope = self.scope.in_org(&org);
        if let Actor::User(caller, tenants) = &mut self.actor {
            (caller.org, *tenants) = (Some(org), Tenants::Own);
        }
        self
    }

    /// Confines the handle to the work and approvals of where `caller` is: their organization, even if that is none,
    /// and their group and conversation if they have one.
    #[must_use]
    pub fn within(mut self, caller: &Caller) -> Self {
        let Caller { org, group, conversation, .. } = caller.clone();
        self.scope = org.iter().fold(self.scope.in_any_org().clone(), Scope::in_org);
        if let Actor::User(own, tenants) = &mut self.actor {
            (own.org, own.group, own.conversation, *tenants) =
                (org, group, conversation, Tenants::Own);
        }
        self
    }

    /// The user's own sessions, tasks, schedules, jobs and notifications.
    pub fn work(&self) -> Work {
        Work { host: self.host.clone(), actor: self.actor.clone() }
    }

    /// Holds the user's notifications during these hours, or with none during the host's default.
    pub async fn set_quiet_hours(&self, hours: Option<&QuietHours>) -> Result<()> {
        self.host.parts.jobs.outbox.set_quiet_hours(&self.actor, hours).await
    }

    /// Records the user's consent. Fails with `denied` for a permission that no approved version
    /// declares, or that [needs an admin](Permission::needs_admin).
    pub async fn consent(
        &self,
        skill: &SkillId,
        permissions: &[Permission],
        terms: &GrantTerms,
    ) -> Result<()> {
        self.host
            .parts
            .catalog
            .grants
            .grant(&self.actor, skill, permissions, &self.scope, terms)
            .await
    }

    /// Takes grants back. Fails with `not_found` if one was not given for this user.
    pub async fn revoke(&self, skill: &SkillId, permissions: &[Permission]) -> Result<()> {
        self.host.parts.catalog.grants.revoke(&self.actor, skill, permissions, &self.scope).await
    }

    /// Sets the user's own [`Preference`], keeping the priority and config that `binding` does not have.
    ///
    /// Fails with `denied` for a choice of version, for turning on what an admin has turned off, and for a
    /// guard that an admin has bound. Otherwise it fails as [`Operator::bind`](crate::Operator::bind) does.
    pub async fn bind(&self, skill: &SkillId, binding: &Binding) -> Result<()> {
        self.set_preference(skill, &binding.into()).await.map(drop)
    }

    /// Like [`bind`](Self::bind), but it can clear a field too, and returns the whole preference.
    pub async fn set_preference(
        &self,
        skill: &SkillId,
        change: &BindingChange,
    ) -> Result<Preference> {
        self.host
            .parts
            .catalog
            .bindings
            .set_preference(&self.actor, skill, &self.scope, change)
            .await
    }

    /// Removes the user's own preference. Fails with `not_found` if there is none.
    pub async fn unbind(&self, skill: &SkillId) -> Result<()> {
        self.host.parts.catalog.bindings.remove_preference(&self.actor, skill, &self.scope).await
    }

    /// Stores the user's own value of a secret, as [`Operator::set_secret`](crate::Operator::set_secret) does.
    pub async fn set_secret(
        &self,
        skill: &SkillId,
        version: Option<&Version>,
        name: &str,
        value: &str,
    ) -> Result<SecretInfo> {
        self.host
            .parts
            .catalog
            .secrets
            .set(
                &self.actor,
                skill,
                Destination::Declared(version),
                name,
                &self.scope,
                SecretValue::plain(value)?,
            )
            .await
    }

    /// The same for a secret that scripts read from a variable, as [`Operator::set_secret_for`](crate::Operator::set_secret_for) does.
    pub async fn set_secret_for(
        &self,
        skill: &SkillId,
        origin: &Origin,
        name: &str,
        value: &str,
    ) -> Result<SecretInfo> {
        let (secrets, value) = (&self.host.parts.catalog.secrets, SecretValue::plain(value)?);
        secrets.set(&self.actor, skill, Destination::Origin(origin), name, &self.scope, value).await
    }

    /// Stores the user's refresh token for a secret, as [`Operator::set_oauth`](crate::Operator::set_oauth) does.
    /// Fails with `denied` if its endpoint has a private address.
    pub async fn set_oauth(
        &self,
        skill: &SkillId,
        version: Option<&Version>,
        name: &str,
        grant: OAuth,
    ) -> Result<SecretInfo> {
        self.host
            .parts
            .catalog
            .secrets
            .set(
                &self.actor,
                skill,
                Destination::Declared(version),
                name,
                &self.scope,
                SecretValue::oauth(grant)?,
            )
            .await
    }

    /// Removes the user's own value of a secret. Fails with `not_found` if there is none.
    pub async fn remove_secret(&self, skill: &SkillId, name: &str) -> Result<()> {
        self.host.parts.catalog.secrets.remove(&self.actor, skill, name, &self.scope).await
    }

    /// The user's calls that wait for approval.
    pub async fn approvals(&self) -> Result<Vec<ApprovalRequest>> {
        self.approvals_page(&Page::ALL).await.map(|page| page.items)
    }

    /// One page of [`approvals`](Self::approvals).
    pub async fn approvals_page(&self, page: &Page) -> Result<Paged<ApprovalRequest>> {
        self.host.parts.executor.approvals.pending(&self.actor, page).await
    }

    /// Approves one of the user's calls. Fails with `not_found` for anyone else's.
    pub async fn approve(&self, request: &str) -> Result<ApprovalRequest> {
        self.host
            .parts
            .executor
            .approvals
            .answer(&self.actor, request, ApprovalAnswer::Approved)
            .await
    }

    /// Denies one of the user's calls. Fails with `not_found` for anyone else's.
    pub async fn deny(&self, request: &str) -> Result<ApprovalRequest> {
        self.host
            .parts
            .executor
            .approvals
            .answer(&self.actor, request, ApprovalAnswer::Denied)
            .await
    }
}
