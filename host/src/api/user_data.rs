//! What a user can see of their own: their skills, what they have given to those, and all their data.

use std::io::Write;

use base64::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Operator, Parts, User};
use crate::catalog::{Preference, UserAccess, UserSkill};
use crate::executor::RunFilter;
use crate::jobs::Filter;
use crate::storage::kv::{KeyRange, StoreKey};
use crate::storage::{self, Home, Storage};
use crate::types::{Caller, Cause, Error, OrInternal, Page, Paged, Result, Scope, text};

const PAGE: u32 = 1000;

struct Archive<W: Write> {
    tar: tar::Builder<W>,
    /// What each path starts with.
    folder: String,
}

impl<W: Write> Archive<W> {
    fn new(out: W) -> Self {
        Self { tar: tar::Builder::new(out), folder: String::new() }
    }

    fn finish(mut self) -> Result<()> {
        self.tar.finish().or_internal("writing the export")
    }

    fn add(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        self.tar
            .append_data(&mut header, format!("{}{path}", self.folder), content)
            .or_internal("writing the export")
    }

    fn add_json(&mut self, path: &str, content: &impl Serialize) -> Result<()> {
        self.add(path, &serde_json::to_vec_pretty(content).or_internal("encoding")?)
    }

    /// All of `owner`'s stores, or `only` those in one organization.
    async fn add_stores(
        &mut self,
        storage: &Storage,
        owner: &Scope,
        only: Option<&str>,
    ) -> Result<()> {
        for (skill, (org,)) in storage::kv::stores_of(storage, owner).await? {
            if only.is_some_and(|only| only != org) {
                continue;
            }
            let caller =
                Caller { org: Some(org).filter(|org| !org.is_empty()), ..Caller::default() };
            let all = KeyRange { prefix: String::new(), after: None, limit: u32::MAX };
            let entries =
                storage::kv::entries(storage, &StoreKey::new(&skill, owner, &caller), &all).await?;
            // As text, since parsing could round a number.
            let readable = |value: Vec<u8>| {
                String::from_utf8(value).map_or_else(
                    |binary| json!({"base64": BASE64_STANDARD.encode(binary.as_bytes())}),
                    Value::from,
                )
            };
            let entries: Map<_, _> =
                entries.into_iter().map(|(key, value)| (key, readable(value))).collect();
            let path =
                format!("stores/{skill}/{}.json", Home::tenant_folder(caller.org.as_deref()));
            self.add_json(&path, &json!({"org": caller.org, "entries": entries}))?;
        }
        Ok(())
    }

    /// A file for each page of a list that goes from the newest back.
    async fn add_pages<S, T: Serialize, F: Future<Output = Result<Vec<T>>>>(
        &mut self,
        name: &str,
        list: impl Fn(Filter<S>) -> F,
    ) -> Result<()> {
        let (mut before, mut limit, mut number) = (None, PAGE, 0);
        loop {
            let items =
                list(Filter { before: before.clone(), limit: Some(limit), ..Filter::default() })
                    .await;
            if let Some(Cause::PageTooLarge { fits }) = items.as_ref().err().and_then(Error::cause)
            {
                limit = *fits;
                continue;
            }
            let items = items?;
            let Some(last) = items.last() else { return Ok(()) };
            (before, number) = (json!(last)["id"].as_str().map(String::from), number + 1);
            self.add_json(&format!("{name}/{number}.json"), &items)?;
        }
    }
}

impl User {
    /// One page of the skills that the user has or could turn on, by id. Each word of `query` must be in a skill's id,
    /// name, description or keywords.
    pub async fn skills(&self, query: &str, page: &Page) -> Result<Paged<UserSkill>> {
        self.host.parts.catalog.user_skills(&self.caller(), query, page).await
    }

    /// Those of the user's scopes that the handle reaches.
    async fn scopes(&self) -> Result<Vec<Scope>> {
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

    /// Writes all the user's data as a tar archive, without the values of their secrets. `out` should be quick to write to,
    /// as a file is. Fails with `denied` for a handle that is confined to one chat.
    pub async fn export(&self, out: impl Write + Send) -> Result<()> {
        self.require_all_chats()?;
        let mut archive = Archive::new(out);
        self.export_into(&mut archive).await?;
        archive.finish()
    }

    async fn export_into(&self, archive: &mut Archive<impl Write>) -> Result<()> {
        let work = &self.work();
        self.export_settings(archive).await?;
        archive
            .add_stores(&self.host.parts.storage, self.scope.in_any_org(), self.actor.reach()?.org)
            .await?;
        self.export_files(archive).await?;
        archive.add_pages("sessions", |filter| async move { work.sessions(&filter).await }).await?;
        archive.add_pages("tasks", |filter| async move { work.tasks(&filter).await }).await?;
        archive
            .add_pages("schedules", |filter| async move { work.schedules(&filter).await })
            .await?;
        archive.add_pages("jobs", |filter| async move { work.jobs(&filter).await }).await?;
        archive
            .add_pages("notifications", |filter| async move { work.notifications(&filter).await })
            .await?;
        self.export_runs(archive).await?;
        let edit = self.host.parts.catalog.editor.edit(&self.actor).await?;
        edit.commit("export", "", Some(&self.scope), json!({})).await
    }

    async fn export_settings(&self, archive: &mut Archive<impl Write>) -> Result<()> {
        let (mut preferences, mut own) = (Vec::new(), Vec::new());
        for scope in self.scopes().await? {
            for (skill, row) in
                storage::bindings::preferences_in(&self.host.parts.storage, &scope).await?
            {
                preferences.push(
                    json!({"skill": skill, "scope": scope, "preference": Preference::from(&row)}),
                );
            }
            own.extend(Self { scope, ..self.clone() }.own_skills().await?);
        }
        archive.add_json("access.json", &self.access().await?)?;
        archive.add_json("preferences.json", &preferences)?;
        archive.add_json("own-skills.json", &own)
    }

    async fn export_files(&self, archive: &mut Archive<impl Write>) -> Result<()> {
        let (Parts { storage, home, .. }, reach) = (&*self.host.parts, self.actor.reach()?);
        let user = reach.user.unwrap_or_default();
        let (root, tenant) = (
            home.user_files(user),
            reach.org.map(|org| Home::tenant_folder(Some(org).filter(|it| !it.is_empty()))),
        );
        for entry in walkdir::WalkDir::new(&root)
            .min_depth(4)
            .into_iter()
            .flatten()
            .filter(|it| it.file_type().is_file())
        {
            // It is under PUBLISHER/NAME/TENANT.
            let inner = entry.path().strip_prefix(&root).or_internal("reading files")?;
            if tenant.as_ref().is_none_or(|tenant| inner.iter().nth(2) == Some(tenant.as_ref())) {
                archive.add(
                    &format!("files/{}", inner.display()),
                    &text::read_file(entry.path(), u32::MAX as usize)?,
                )?;
            }
        }
        for workspace in storage::workspaces::of_user(storage, user, reach.org).await? {
            for file in storage::workspaces::list(storage, &workspace)
                .await?
                .iter()
                .filter(|file| file.size.is_some())
            {
                let content = storage::workspaces::read(storage, &workspace, &file.path).await?;
                let path = format!(
                    "workspaces/{}/{:.12}/{}",
                    workspace.skill,
                    workspace.id,
                    file.path.trim_start_matches('/')
                );
                archive.add(&path, &content.unwrap_or_default())?;
            }
        }
        for file in storage::artifacts::of_user(storage, reach, storage.clock.millis()).await? {
            let content = storage::artifacts::content(storage.reader(), &file).await?;
            archive.add(
                &format!("artifacts/{}/{}", file.run_id, file.artifact.name),
                &content.unwrap_or_default(),
            )?;
        }
        Ok(())
    }

    async fn export_runs(&self, archive: &mut Archive<impl Write>) -> Result<()> {
        let (Parts { storage, executor, .. }, reach) = (&*self.host.parts, self.actor.reach()?);
        executor.flush().await?;
        let mut filter = RunFilter {
            user: reach.user.map(String::from),
            org: reach.org.filter(|org| !org.is_empty()).map(String::from),
            limit: Some(PAGE),
            ..RunFilter::default()
        };
        for number in 1.. {
            let mut runs = filter.list(storage).await?;
            let Some(last) = runs.last() else { break };
            filter.before = Some(last.id);
            runs.retain(|run| reach.org.is_none_or(|org| org == run.caller.org_id()));
            if !runs.is_empty() {
                archive.add_json(&format!("runs/{number}.json"), &runs)?;
            }
        }
        Ok(())
    }
}

impl Operator {
    /// Writes an organization's data as a tar archive: each user's as [`User::export`] does, the stores of its conversations,
    /// and its usage.
    pub async fn export_org(&self, org: &str, out: impl Write + Send) -> Result<()> {
        let (storage, mut archive) = (&self.host.parts.storage, Archive::new(out));
        archive.add_json("usage.json", &self.usage(Some(org), None, None).await?)?;
        self.note("export.org").await?;
        let owners = storage::orgs::store_owners(storage, org).await?;
        for (number, owner) in (1..).zip(owners.iter().filter(|owner| owner.user().is_none())) {
            archive.folder = format!("conversations/{number}/");
            archive.add_json("owner.json", owner)?;
            archive.add_stores(storage, owner, Some(org)).await?;
        }
        // By number, since an id may hold any character.
        for (number, user) in (1..).zip(storage::orgs::users(storage, org).await?) {
            archive.folder = format!("users/{number}/");
            archive.add_json("owner.json", &Scope::User(user.clone()))?;
            self.host.user(&user).in_org(org).export_into(&mut archive).await?;
        }
        archive.finish()
    }
}
