//! Setting the URLs of the endpoints that a manifest declares.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::access::Access;
use super::actor::Actor;
use super::changes::Change;
use super::editor::Editor;
use super::skill::Skill;
use crate::storage::endpoints::EndpointRow;
use crate::storage::scopes::Removal;
use crate::storage::{self, Storage};
use crate::types::{BaseUrl, Remedy, Result, Scope, SkillId, is_private, text};

/// The URL that an endpoint has in one scope.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct EndpointUrl {
    /// Its name in the manifest.
    pub name: String,
    /// For whom.
    pub scope: Scope,
    /// The URL.
    pub url: BaseUrl,
    /// Whether the user has set it themselves.
    pub by_user: bool,
    /// When it was set.
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

impl From<EndpointRow> for EndpointUrl {
    fn from(EndpointRow { scope, name, url, is_own, updated_at }: EndpointRow) -> Self {
        Self { name, scope, url, by_user: is_own, updated_at }
    }
}

pub(crate) struct Endpoints {
    pub(super) storage: Storage,
    pub(super) editor: Editor,
}

impl Endpoints {
    pub async fn set(
        &self,
        actor: &Actor,
        id: &SkillId,
        name: &str,
        scope: &Scope,
        url: &BaseUrl,
    ) -> Result<EndpointUrl> {
        actor.check_scope(scope)?;
        let (mut edit, now) = (self.editor.edit(actor).await?, self.storage.clock.now());
        let skill = Skill::require(&mut edit.tx, actor, id).await?;
        ensure!(
            skill.open_to(actor).any(|release| release.manifest.endpoints.contains_key(name)),
            NotFound => Remedy::Show { skill: id.clone() }, "{id} declares no endpoint named {:?}", text::clip(name, 80)
        );
        let is_own = actor.user().is_some();
        if is_own {
            let origin = url.origin();
            ensure!(
                origin.is_secure() && !origin.address().is_some_and(is_private),
                Denied,
                "only an admin can give an endpoint a private address, or a URL that is not https"
            );
            let access = Access::stored(&mut edit.tx, id, &scope.caller(), now).await?;
            if let Some(fixed) = access.endpoint_url(name).filter(|set| !set.is_own) {
                return Err(err!(
                    Denied,
                    "an admin has set the endpoint {name} for {}",
                    fixed.scope
                ));
            }
        }
        let (name, url) = (name.into(), url.clone());
        let row = EndpointRow { scope: scope.clone(), name, url, is_own, updated_at: now };
        storage::endpoints::put(&mut edit.tx, id, &row);
        let detail = json!({"name": row.name, "origin": row.url.origin()});
        edit.changed(Change::Scope(id.clone(), scope.clone()))
            .commit("endpoint.set", id, Some(scope), detail)
            .await
            .map(|()| row.into())
    }

    pub async fn remove(
        &self,
        actor: &Actor,
        id: &SkillId,
        name: &str,
        scope: &Scope,
    ) -> Result<()> {
        let mut edit = self.editor.edit(actor).await?;
        let (mut removals, mut found) = (actor.removals(&mut edit.tx, scope).await?, 0);
        removals.retain(|removal| matches!(removal, Removal::All(_)));
        for from in removals.iter().map(Removal::scope) {
            found += storage::endpoints::remove(&mut edit.tx, id, from, name, actor.user()).await?;
        }
        let name = text::clip(name, 80);
        ensure!(found > 0, NotFound, "{scope} has set no URL of {id}'s endpoint {name:?}");
        edit.removed(id, &removals)
            .commit("endpoint.remove", id, Some(scope), json!({"name": name}))
            .await
    }
}
