//! Exporting all of a user's or an organization's data.

use std::io::Write;

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Operator, Parts, User, Work};
use crate::catalog::Preference;
use crate::executor::RunFilter;
use crate::jobs::Filter;
use crate::storage::kv::{KeyRange, StoreKey};
use crate::storage::work::Reach;
use crate::storage::{self, Home, Storage};
use crate::types::{Caller, Cause, Error, OrInternal, Result, Scope, text};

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

    /// With `unowned`, only that of this organization's callers with no user.
    async fn add_work(&mut self, work: &Work, unowned: Option<&str>) -> Result<()> {
        fn narrow<S>(filter: Filter<S>, org: Option<&str>) -> Filter<S> {
            Filter { user: org.map(|_| String::new()), org: org.map(String::from), ..filter }
        }
        self.add_pages("sessions", |filter| async move {
            work.sessions(&narrow(filter, unowned)).await
        })
        .await?;
        self.add_pages("tasks", |filter| async move { work.tasks(&narrow(filter, unowned)).await })
            .await?;
        self.add_pages("schedules", |filter| async move {
            work.schedules(&narrow(filter, unowned)).await
        })
        .await?;
        self.add_pages("jobs", |filter| async move { work.jobs(&narrow(filter, unowned)).await })
            .await?;
        self.add_pages("notifications", |filter| async move {
            work.notifications(&narrow(filter, unowned)).await
        })
        .await?;
        Ok(())
    }

    async fn add_artifacts(&mut self, storage: &Storage, reach: Reach<'_>) -> Result<()> {
        for file in storage::artifacts::of_user(storage, reach, storage.clock.millis()).await? {
            let content = storage::artifacts::content(storage.reader(), &file).await?;
            self.add(
                &format!("artifacts/{}/{}", file.run_id, file.artifact.name),
                &content.unwrap_or_default(),
            )?;
        }
        Ok(())
    }

    async fn add_runs(
        &mut self,
        Parts { storage, executor, .. }: &Parts,
        reach: Reach<'_>,
    ) -> Result<()> {
        executor.flush().await?;
        let mut filter = RunFilter {
            user: reach.user.filter(|user| !user.is_empty()).map(String::from),
            org: reach.org.filter(|org| !org.is_empty()).map(String::from),
            limit: Some(PAGE),
            ..RunFilter::default()
        };
        for number in 1.. {
            let mut runs = filter.list(storage).await?;
            let Some(last) = runs.last() else { break };
            filter.before = Some(last.id);
            runs.retain(|run| {
                reach.user == Some(run.caller.user_id())
                    && reach.org.is_none_or(|org| org == run.caller.org_id())
            });
            if !runs.is_empty() {
                self.add_json(&format!("runs/{number}.json"), &runs)?;
            }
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
    /// Writes all the user's data as a tar archive, without the values of their secrets. `out` should be quick to write to,
    /// as a file is. Fails with `denied` for a handle that is confined to one chat.
    pub async fn export(&self, out: impl Write + Send) -> Result<()> {
        self.require_all_chats()?;
        let mut archive = Archive::new(out);
        self.export_into(&mut archive).await?;
        archive.finish()
    }

    async fn export_into(&self, archive: &mut Archive<impl Write>) -> Result<()> {
        self.export_settings(archive).await?;
        archive
            .add_stores(&self.host.parts.storage, self.scope.in_any_org(), self.actor.reach()?.org)
            .await?;
        self.export_files(archive).await?;
        archive.add_work(&self.work(), None).await?;
        archive.add_runs(&self.host.parts, self.actor.reach()?).await?;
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
        archive.add_artifacts(storage, reach).await
    }
}

impl Operator {
    async fn export_org_settings(
        &self,
        org: &str,
        archive: &mut Archive<impl Write>,
    ) -> Result<()> {
        let Parts { storage, catalog, .. } = &*self.host.parts;
        let is_its = |scope: &Scope| scope.caller().org.as_deref() == Some(org);
        for id in catalog.listings.skill_ids().await? {
            let Some(skill) = catalog
                .listings
                .stored_skill(&id)
                .await?
                .filter(|skill| !skill.releases.is_empty())
            else {
                continue;
            };
            let (details, mut settings) = (json!(self.show(&id).await?), Map::new());
            for part in ["bindings", "grants", "allowances", "endpoints", "secrets"] {
                let all = details[part].as_array().into_iter().flatten();
                let own: Vec<_> = all
                    .filter(|it| Scope::deserialize(&it["scope"]).is_ok_and(|scope| is_its(&scope)))
                    .collect();
                settings.extend((!own.is_empty()).then(|| (part.into(), json!(own))));
            }
            if !settings.is_empty() {
                archive.add_json(&format!("settings/{id}.json"), &settings)?;
            }
            for release in skill.releases.iter().filter(|_| skill.owner == Scope::Org(org.into())) {
                archive.add(
                    &format!("skills/{id}-{}.skill", release.version()),
                    &release.package(storage).await?.to_bytes(),
                )?;
            }
        }
        Ok(())
    }

    async fn export_unowned(&self, org: &str, archive: &mut Archive<impl Write>) -> Result<()> {
        let reach = Reach { user: Some(""), org: Some(org), ..Reach::default() };
        archive.folder = "no-user/".into();
        archive.add_work(&self.work(), Some(org)).await?;
        archive.add_artifacts(&self.host.parts.storage, reach).await?;
        archive.add_runs(&self.host.parts, reach).await
    }

    /// Writes an organization's data as a tar archive: each user's as [`User::export`] does, the stores of its conversations,
    /// the work of its callers with no user, what is set for it, its own skills, and its usage.
    pub async fn export_org(&self, org: &str, out: impl Write + Send) -> Result<()> {
        let (storage, mut archive) = (&self.host.parts.storage, Archive::new(out));
        archive.add_json("usage.json", &self.usage(Some(org), None, None).await?)?;
        self.note("export.org").await?;
        self.export_org_settings(org, &mut archive).await?;
        self.export_unowned(org, &mut archive).await?;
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
