//! Erasing a user, an organization, a skill or a draft.

use std::path::PathBuf;

use semver::Version;
use serde_json::json;

use super::Parts;
use super::operator::Operator;
use super::own_skills::own_publisher;
use crate::catalog::Change;
use crate::storage::erasure::{Subject, erase, erase_bulk};
use crate::storage::{self, Home};
use crate::types::{Digest, Error, OrInternal, Result, Scope, SkillId};

impl Operator {
    /// Erases a user's stored data, files, secrets, grants, bindings, preferences, runs, artifacts, sessions, tasks,
    /// schedules, jobs, notifications and own skills, in every organization,
    /// and takes their id out of the audit log. Returns how many records were deleted.
    ///
    /// What a skill wrote to a conversation's or a shared store is not the user's, and stays. Stop
    /// making calls for the user first: one that is still running leaves its record afterwards.
    pub async fn forget(&self, user: &str) -> Result<u64> {
        let (Parts { storage, catalog, executor, home, .. }, scope) =
            (&*self.host.parts, Scope::User(user.into()));
        scope.check()?;
        self.actor.check()?;
        executor.flush().await?;
        let mut deleted = erase_bulk(storage, Subject::User(user)).await?;
        let mut components = Vec::new();
        for skill in storage::skills::of_user(storage.reader(), user).await? {
            components.extend(self.components(&skill, None).await?);
            deleted += erase_bulk(storage, Subject::Skill(&skill)).await?;
        }
        let mut edit = catalog.editor.edit(&self.actor).await?;
        let skills = storage::skills::of_user(edit.tx.reader(), user).await?;
        for scope in storage::scopes::of_user(edit.tx.reader(), user).await? {
            storage::publishers::erase(&mut edit.tx, &own_publisher(storage, &scope)).await?;
            deleted += erase(&mut edit.tx, Subject::Scope(&scope)).await?;
        }
        deleted += erase(&mut edit.tx, Subject::User(user)).await?;
        let change = erasure_of(&skills);
        // Grants in wider scopes go too, or they would serve whoever next publishes under that id.
        for skill in skills {
            deleted += erase(&mut edit.tx, Subject::Skill(&skill)).await?;
        }
        edit.changed(change).commit("forget", "", None, json!({"records": deleted})).await?;
        remove_folders([home.user_files(user)].into_iter()).await?;
        self.drop_compiled(components).await?;
        storage.purge_log().await.map(|()| deleted)
    }

    /// Erases all that is stored in an organization or set for it, for all its users, with its own skills and its API keys.
    /// What those users have elsewhere stays. Returns how many records were deleted. Stop making calls for it first.
    pub async fn forget_org(&self, org: &str) -> Result<u64> {
        let Parts { storage, catalog, executor, home, .. } = &*self.host.parts;
        Scope::Org(org.into()).check()?;
        self.actor.check()?;
        executor.flush().await?;
        let mut tx = storage.write_in_bulk().await?;
        let mut deleted = storage::orgs::erase_results(&mut tx, org).await?;
        tx.commit().await?;
        deleted += erase_bulk(storage, Subject::Org(org)).await?;
        let (scopes, mut skills, mut components) =
            (storage::orgs::scopes(storage.reader(), org).await?, Vec::new(), Vec::new());
        for scope in &scopes {
            skills.extend(storage::skills::owned_by(storage.reader(), scope).await?);
        }
        for skill in &skills {
            components.extend(self.components(skill, None).await?);
            deleted += erase_bulk(storage, Subject::Skill(skill)).await?;
        }
        let keys = self.api_keys().await?;
        let mut edit = catalog.editor.edit(&self.actor).await?;
        for scope in &scopes {
            storage::publishers::erase(&mut edit.tx, &own_publisher(storage, scope)).await?;
            storage::orgs::forget_scope(&mut edit.tx, scope);
            deleted += erase(&mut edit.tx, Subject::Scope(scope)).await?;
        }
        for key in keys.iter().filter(|key| key.caller.org.as_deref() == Some(org)) {
            storage::api_keys::remove(&mut edit.tx, &key.id);
        }
        deleted += erase(&mut edit.tx, Subject::Org(org)).await?;
        for skill in &skills {
            deleted += erase(&mut edit.tx, Subject::Skill(skill)).await?;
        }
        edit.changed(erasure_of(&skills))
            .commit("forget.org", "", None, json!({"records": deleted}))
            .await?;
        // Each is under USER/PUBLISHER/NAME.
        let (tenant, folders) = (
            Home::tenant_folder(Some(org)),
            walkdir::WalkDir::new(home.path(Home::FILES)).min_depth(3).max_depth(3),
        );
        remove_folders(folders.into_iter().flatten().map(move |skill| skill.path().join(&tenant)))
            .await?;
        self.drop_compiled(components).await?;
        storage.purge_log().await.map(|()| deleted)
    }

    /// Deletes a skill with all its versions, settings, runs and work, and all that it has stored for anyone. Returns how many
    /// records that was. Its audit entries stay. Fails with `illegal_transition` for one that has served and is not disabled.
    pub async fn delete(&self, skill: &SkillId) -> Result<u64> {
        let (Parts { storage, catalog, executor, home, .. }, id) =
            (&*self.host.parts, skill.clone());
        executor.flush().await?;
        let components = self.components(skill, None).await?;
        let deleted = catalog.lifecycle.delete(&self.actor, skill).await?;
        remove_folders(home.all_user_files().map(move |folder| folder.join(id.as_str()))).await?;
        self.drop_compiled(components).await?;
        storage.purge_log().await.map(|()| deleted)
    }

    /// Deletes a draft or a rejected version, and its skill if that has no other. Fails with `illegal_transition` for a version
    /// that has been approved, whose number must never mean other content.
    pub async fn delete_version(&self, skill: &SkillId, version: &Version) -> Result<()> {
        let components = self.components(skill, Some(version)).await?;
        self.host.parts.catalog.lifecycle.delete_version(&self.actor, skill, version).await?;
        self.drop_compiled(components).await
    }

    /// Those of one version, or of all.
    pub(super) async fn components(
        &self,
        skill: &SkillId,
        version: Option<&Version>,
    ) -> Result<Vec<Digest>> {
        storage::skills::components(&self.host.parts.storage, skill, version).await
    }

    /// Deletes this node's compiled code of those that no version needs.
    pub(super) async fn drop_compiled(&self, components: Vec<Digest>) -> Result<()> {
        for component in components {
            if !storage::skills::needs_component(&self.host.parts.storage, component).await? {
                self.host.parts.executor.sandbox.programs.remove(component).await?;
            }
        }
        Ok(())
    }
}

/// What tells other nodes of it, and leaves no name of these skills in the log.
fn erasure_of(own_skills: &[SkillId]) -> Change {
    if own_skills.is_empty() { Change::Users } else { Change::Everything }
}

async fn remove_folders(mut folders: impl Iterator<Item = PathBuf> + Send + 'static) -> Result<()> {
    let remove = |folder: PathBuf| match std::fs::remove_dir_all(&folder) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(Error::file(&folder, error))
        }
        _ => Ok(()),
    };
    tokio::task::spawn_blocking(move || folders.try_for_each(remove))
        .await
        .or_internal("deleting files")?
}
