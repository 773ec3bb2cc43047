//! Which admin's binding decides for a caller, and how much of the user's preference counts within it.

use serde_json::Value;

use super::access::{Access, ScopeSettings};
use super::bindings::{Binding, Preference, State};
use crate::types::{Role, Scope};

/// Whether a skill is on for a caller, and whose word that is.
pub(super) enum Switch<'a> {
    /// Nobody has said, so the manifest does.
    Unset,
    /// An admin has turned it on.
    On,
    /// An admin has turned it off for this scope.
    Off(&'a Scope),
    /// An admin has made it opt-in for this scope, and the user has not turned it on.
    AwaitsOptIn(&'a Scope),
    /// The user has turned it on, with the preference in this scope.
    Chosen(&'a Scope),
    /// The user has turned it off, with the preference in this scope.
    Declined(&'a Scope),
}

impl ScopeSettings {
    fn state(&self) -> Option<State> {
        self.binding.as_ref().map(Binding::state)
    }

    fn imposes_guard(&self) -> bool {
        self.role == Some(Role::Guard) && self.state() == Some(State::On)
    }
}

impl Access {
    /// The settings whose binding decides: the narrowest, except that an agent's "off" beats a group's
    /// "on", and that nothing beats a system guard.
    pub(super) fn deciding(&self) -> Option<&ScopeSettings> {
        if let Some(system) = self.scopes.last().filter(|system| system.imposes_guard()) {
            return Some(system);
        }
        let mut bound =
            self.scopes.iter().map(|settings| &**settings).filter(|it| it.binding.is_some());
        let narrowest = bound.next()?;
        if matches!(narrowest.scope.in_any_org(), Scope::Group(_))
            && narrowest.state() != Some(State::Off)
            && let Some(agent) = bound.find(|it| matches!(it.scope.in_any_org(), Scope::Agent(_)))
            && agent.state() == Some(State::Off)
        {
            return Some(agent);
        }
        Some(narrowest)
    }

    pub(super) fn binding(&self) -> Option<&Binding> {
        self.deciding()?.binding.as_ref()
    }

    /// The scope for which an admin has bound this skill as a guard.
    pub(super) fn imposed_guard(&self) -> Option<&Scope> {
        self.deciding().filter(|settings| settings.imposes_guard()).map(|settings| &settings.scope)
    }

    /// Narrowest first.
    pub(super) fn preferences(&self) -> impl Iterator<Item = (&Scope, &Preference)> {
        self.scopes
            .iter()
            .filter_map(|settings| Some((&settings.scope, settings.preference.as_ref()?)))
    }

    /// The one that counts.
    pub(super) fn preference(&self) -> Option<(&Scope, &Preference)> {
        self.preferences().next().filter(|_| self.imposed_guard().is_none())
    }

    pub(super) fn switch(&self) -> Switch<'_> {
        let bound = self.deciding().and_then(|settings| Some((&settings.scope, settings.state()?)));
        match (bound, self.preference().map(|(scope, preference)| (scope, preference.enabled))) {
            (Some((scope, State::Off)), _) => Switch::Off(scope),
            (_, Some((scope, false))) => Switch::Declined(scope),
            (Some((_, State::On)), _) => Switch::On,
            (_, Some((scope, true))) => Switch::Chosen(scope),
            (Some((scope, State::OptIn)), None) => Switch::AwaitsOptIn(scope),
            (None, None) => Switch::Unset,
        }
    }

    /// The role that it is turned on for, if that is a guard's or a modifier's.
    pub(super) fn role(&self) -> Option<Role> {
        match (self.switch(), self.deciding()) {
            (Switch::On | Switch::Chosen(_), Some(settings)) => settings.role,
            (Switch::Chosen(_), None) => self.preference()?.1.role,
            _ => None,
        }
    }

    pub(super) fn priority(&self) -> Option<i32> {
        self.binding()
            .and_then(|binding| binding.priority)
            .or_else(|| self.preference()?.1.priority)
    }

    /// The user's config, unless an admin has given one for this agent, group or conversation.
    pub(super) fn own_config(&self) -> Option<&Value> {
        let config = self.preference()?.1.config.as_ref()?;
        let is_for_chat = self.deciding().is_some_and(|settings| !settings.scope.speaks_for_user());
        (!is_for_chat || self.bound_config().is_none()).then_some(config)
    }

    pub(super) fn bound_config(&self) -> Option<&Value> {
        self.binding()?.config.as_ref()
    }
}
