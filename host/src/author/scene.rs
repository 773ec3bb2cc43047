//! The world of one case: canned servers, stored data, and what can be seen of both after a step.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::Trial;
use super::cases::{Canned, Case};
use super::matching::text_fits;
use crate::capability::StandIn;
use crate::store::sql;
use crate::{Artifact, Caller, Error, Result, Scope};

/// The requests since the last step.
pub(super) type Requests = Arc<Mutex<Vec<Value>>>;

/// JSON if it is that, and otherwise text.
fn readable(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).into())
}

/// Of the replies that fit a request, each serves once, and the last for ever.
pub(super) fn servers(replies: Vec<Canned>, requests: Requests) -> StandIn {
    let replies = Mutex::new(replies);
    Box::new(move |request| {
        let (method, url) = (request.method().as_str(), request.url().as_str());
        let headers: Map<_, _> = request
            .headers()
            .iter()
            .map(|(name, value)| {
                (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
            })
            .collect();
        let body = request.body().and_then(reqwest::Body::as_bytes).map(readable);
        requests
            .lock()
            .push(json!({"method": method, "url": url, "headers": headers, "body": body}));

        let fits = |canned: &Canned| {
            let place = url.split('?').next().unwrap_or_default();
            [url, place, place.trim_end_matches('/')].iter().any(|url| text_fits(&canned.url, url))
                && canned.method.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(method))
        };
        let mut replies = replies.lock();
        let first = replies.iter().position(fits).ok_or_else(|| {
            Error::failure(
                "http_failed",
                format!("this case has nothing under `http` for {method} {url}"),
                false,
            )
        })?;
        let canned = if replies[first + 1..].iter().any(fits) {
            replies.remove(first)
        } else {
            replies[first].clone()
        };
        let head = http::Response::builder().status(canned.status.unwrap_or(200));
        let head = canned.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
        let body = match canned.body {
            Value::String(text) => text,
            Value::Null => String::new(),
            json => json.to_string(),
        };
        head.body(body)
            .map(Into::into)
            .map_err(|error| err!(InvalidInput, "the reply under `http` for {url}: {error}"))
    })
}

/// Each store's name, owner and organization.
fn stores(caller: &Caller) -> [(&'static str, Scope, &str); 3] {
    let conversation = Scope::Conversation(caller.conversation.clone().unwrap_or_default());
    [
        ("kv", Scope::User(caller.user_id().into()), caller.org_id()),
        ("kv:conversation", conversation, caller.org_id()),
        ("kv:shared", Scope::System, ""),
    ]
}

impl Trial {
    fn folder(&self, caller: &Caller) -> std::path::PathBuf {
        self.host
            .path
            .services
            .home
            .user_files(caller.user_id())
            .join(self.skill.manifest.id.as_str())
            .join(crate::store::Home::tenant_folder(caller.org.as_deref()))
    }

    /// Stores what the case starts with, as an older version would have left it.
    pub(super) async fn furnish(&self, case: &Case, caller: &Caller) -> Result<()> {
        let (manifest, store) = (&self.skill.manifest, &self.host.path.catalog().store);
        for ((_, owner, org), entries) in
            stores(caller).iter().zip([&case.kv, &case.kv_conversation, &case.kv_shared])
        {
            let (statement, mut size) =
                (|text: &'static str| sql(text).text(&manifest.id).text(owner).bind(*org), 0);
            for (key, value) in entries.iter().map(|(key, value)| (key.clone(), value.to_string()))
            {
                size += (key.len() + value.len()) as u64;
                store
                    .execute(
                        statement(
                            "INSERT INTO kv (skill, scope, org, name, value) VALUES ($1, $2, $3, $4, $5)",
                        )
                        .bind(key.into_bytes())
                        .bind(value.into_bytes()),
                    )
                    .await?;
            }
            store.execute(statement("INSERT INTO kv_totals (skill, scope, org, entries, size) VALUES ($1, $2, $3, $4, $5)").number(entries.len() as u64).number(size)).await?;
        }
        for (name, content) in &case.files {
            let path = self.folder(caller).join(crate::capability::check_file_path(name)?);
            std::fs::create_dir_all(path.with_file_name(""))
                .and_then(|()| std::fs::write(&path, content))
                .map_err(|error| Error::file(name.as_ref(), error))?;
        }
        for name in case.secrets.keys() {
            ensure!(
                manifest.secrets.contains_key(name),
                InvalidInput,
                "the manifest has no secret {name}"
            );
        }
        for name in manifest.secrets.keys() {
            if let Some(value) =
                case.secrets.get(name).map_or(Some("secret-for-tests"), Option::as_deref)
            {
                self.host
                    .user(caller.user_id())
                    .set_secret(&manifest.id, None, name, value)
                    .await?;
            }
        }
        self.host.path.recorder.seen(caller, self.host.path.catalog().clock.millis());
        Ok(())
    }

    /// Adds to `seen` what is stored now, and the notifications since the last step.
    pub(super) async fn observe(
        &self,
        caller: &Caller,
        artifacts: &[Artifact],
        seen: &mut Value,
    ) -> Result<()> {
        for (name, owner, org) in stores(caller) {
            let query =
                sql("SELECT name, value FROM kv WHERE skill = $1 AND scope = $2 AND org = $3")
                    .text(&self.skill.manifest.id)
                    .text(owner)
                    .bind(org);
            let entry = |row: &crate::store::Row| {
                Ok((
                    String::from_utf8_lossy(&row.get::<Vec<u8>>("name")?).into_owned(),
                    readable(&row.get::<Vec<u8>>("value")?),
                ))
            };
            seen[name] =
                query.all(&self.host.path.catalog().store.pool, entry).await?.into_iter().collect();
        }
        let folder = self.folder(caller);
        let file = |file: walkdir::DirEntry| {
            let content = std::fs::read(file.path()).ok()?;
            Some((
                file.path().strip_prefix(&folder).ok()?.to_string_lossy().into_owned(),
                String::from_utf8_lossy(&content).into_owned(),
            ))
        };
        seen["files"] =
            walkdir::WalkDir::new(&folder).into_iter().flatten().filter_map(file).collect();
        seen["artifacts"] = json!({});
        for artifact in artifacts {
            let content = self.host.operator("author").work().artifact(artifact.digest).await?.1;
            seen["artifacts"][&artifact.name] = String::from_utf8_lossy(&content).into();
        }
        let mut texts = Vec::new();
        for message in self.host.take_notifications(1000).await? {
            self.host.acknowledge(&message.id).await?;
            texts
                .extend((message.kind == crate::NotificationKind::Message).then_some(message.text));
        }
        seen["notifications"] = texts.into();
        Ok(())
    }
}
