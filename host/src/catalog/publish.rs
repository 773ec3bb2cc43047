//! Adding a verified package to the catalog.

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::loading::Depth;
use super::outline::{Words, outline};
use super::skill::Skill;
use super::version_choice::MAX_VERSION;
use super::{Actor, Catalog, Change, VersionState};
use crate::error::OrInternal;
use crate::package::VerifiedPackage;
use crate::store::{Tx, sql};
use crate::{Digest, Inspection, Result, Scope, SkillId};

/// How to publish.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct PublishOptions {
    /// Approve at once, instead of leaving a draft for review.
    pub approve: bool,
    /// The user or organization for whom alone the skill exists. It is fixed by the first version,
    /// and is the system by default.
    pub owner: Option<Scope>,
}

impl PublishOptions {
    /// Publish as the system's, with no review.
    pub fn approved() -> Self {
        Self { approve: true, owner: None }
    }
}

/// What publishing did.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Published {
    /// The skill.
    pub id: SkillId,
    /// The version.
    #[schemars(with = "String")]
    pub version: Version,
    /// Its content.
    pub digest: Digest,
    /// Where it stands now.
    pub state: VersionState,
    /// False if this content was there already, and gained signatures at most.
    pub created: bool,
    /// What the operator should know.
    pub warnings: Vec<String>,
}

impl Catalog {
    /// Refuses what [`publish`](Self::publish) would, before the work of compiling.
    pub async fn check_publish(
        &self,
        inspection: &Inspection,
        options: &PublishOptions,
    ) -> Result<()> {
        existing_state(
            self.served_skill(&inspection.manifest.id).await?.as_ref(),
            inspection,
            options,
        )
        .map(drop)
    }

    pub async fn publish(
        &self,
        actor: &Actor,
        package: &VerifiedPackage,
        inspection: Inspection,
        options: &PublishOptions,
    ) -> Result<Published> {
        let (id, version) = (&inspection.manifest.id, &inspection.manifest.version);
        let mut edit = self.edit(actor).await?;
        let skill = Skill::load(&mut edit.tx, id, Depth::Served).await?;
        let existing = existing_state(skill.as_ref(), &inspection, options)?;
        let owner =
            skill.map(|skill| skill.owner).or(options.owner.clone()).unwrap_or(Scope::System);
        if existing.is_none() {
            self.insert(&mut edit.tx, package, &inspection, &owner).await?;
        }

        let mut state = existing.unwrap_or(VersionState::Draft);
        let mut changed = u64::from(existing.is_none());
        if options.approve && state == VersionState::Draft {
            state = VersionState::Approved;
            let update = sql("UPDATE versions SET state = $3 WHERE skill = $1 AND version = $2");
            changed += update.text(id).text(version).text(state).run(&mut *edit.tx).await?;
        }
        for (key_id, signature) in package.signatures() {
            let insert = sql(
                "INSERT INTO signatures (skill, version, key_id, signature) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            );
            changed += insert
                .text(id)
                .text(version)
                .bind(key_id.as_str())
                .bind(signature.to_vec())
                .run(&mut *edit.tx)
                .await?;
        }
        if changed > 0 {
            let detail = json!({"version": version, "digest": inspection.digest, "state": state, "signatures": inspection.signatures});
            edit.changed(Change::Skill(id.clone()))
                .commit("publish", id, Some(&owner), detail)
                .await?;
        } else {
            drop(edit);
        }

        let mut warnings = inspection.warnings;
        if options.approve && state != VersionState::Approved {
            warnings.push(format!("this version was {state} earlier, and stays so"));
        }
        if self.settings.require_countersignature
            && !self.publisher(super::OPERATOR).await?.trusts_any(&inspection.signatures)
        {
            warnings.push("it will not run without the operator's countersignature: `skillhost sign` it and publish it again".into());
        }
        Ok(Published {
            id: id.clone(),
            version: version.clone(),
            digest: inspection.digest,
            state,
            created: existing.is_none(),
            warnings,
        })
    }

    async fn insert(
        &self,
        tx: &mut Tx,
        package: &VerifiedPackage,
        inspection: &Inspection,
        owner: &Scope,
    ) -> Result<()> {
        let manifest = &inspection.manifest;
        let (id, version) = (&manifest.id, &manifest.version);
        sql("INSERT INTO skills (skill, owner) VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .text(id)
            .text(owner)
            .run(&mut **tx)
            .await?;
        let mut component = None;
        for (path, content) in package.files() {
            let digest = Digest::of(content);
            component = component.or((manifest.component.as_ref() == Some(path)).then_some(digest));
            let blob =
                sql("INSERT INTO blobs (digest, content) VALUES ($1, $2) ON CONFLICT DO NOTHING");
            blob.text(digest).bind(content.to_vec()).run(&mut **tx).await?;
            let file = sql(
                "INSERT INTO version_files (skill, version, path, digest) VALUES ($1, $2, $3, $4)",
            );
            file.text(id).text(version).text(path).text(digest).run(&mut **tx).await?;
        }
        let now = self.clock.now();
        for (place, trigger) in manifest.triggers.iter().enumerate() {
            // Users who are silent already are counted from their last activity, unless that is too long ago.
            let silence = trigger.when.silence_ms()?;
            let due_at = if silence.is_some() {
                Some(now.as_millisecond())
            } else {
                trigger.when.first(now, trigger.tz.as_deref())?
            };
            let insert = sql(
                "INSERT INTO triggers (skill, version, place, topic, due_at, swept_to) VALUES ($1, $2, $3, $4, $5, $6)",
            );
            let insert = insert.text(id).text(version).number(place).bind(trigger.when.topic()?);
            // A time that has passed would fire again with each new version.
            let due_at = due_at.filter(|due_at| *due_at >= now.as_millisecond());
            insert
                .bind(due_at)
                .bind(now.as_millisecond().saturating_sub(silence.unwrap_or_default()))
                .run(&mut **tx)
                .await?;
        }
        // Whether a grant covers a version depends on which came first, even if the clock has gone back.
        let latest = "SELECT MAX(at) AS at FROM (SELECT MAX(published_at) AS at FROM versions WHERE skill = $1
            UNION ALL SELECT MAX(granted_at) + 1 FROM grants WHERE skill = $1) AS stamps";
        let latest: Option<i64> = sql(latest).text(id).one(&mut **tx).await?.get("at")?;
        let statement = "INSERT INTO versions (skill, version, digest, manifest, component, state, held, published_at, outline)
            VALUES ($1, $2, $3, $4, $5, $6, 0, $7, $8)";
        let text = serde_json::to_string(manifest).or_internal("encoding")?;
        let outline = outline(&text, Words::Dropped)?;
        let insert = sql(statement)
            .text(id)
            .text(version)
            .text(inspection.digest)
            .bind(text)
            .optional_text(component);
        insert
            .text(VersionState::Draft)
            .bind(latest.max(Some(now.as_millisecond())))
            .bind(outline)
            .run(&mut **tx)
            .await
            .map(drop)
    }
}

/// The state of this very content, if it is published already.
fn existing_state(
    skill: Option<&Skill>,
    inspection: &Inspection,
    options: &PublishOptions,
) -> Result<Option<VersionState>> {
    if let Some(owner) = &options.owner {
        if skill.is_some() { owner.check() } else { owner.check_typed() }?;
        ensure!(
            owner.speaks_for_user() && owner.within().is_none(),
            InvalidInput,
            "an owner is system, user:ID or org:ID, not {owner}"
        );
    }
    let version = &inspection.manifest.version;
    ensure!(
        version.to_string().len() <= MAX_VERSION
            || skill.is_some_and(|it| it.release(version).is_ok()),
        TooLarge,
        "a version may have {MAX_VERSION} bytes at most"
    );
    let Some(skill) = skill else { return Ok(None) };
    let same_owner = options.owner.as_ref().is_none_or(|owner| *owner == skill.owner);
    ensure!(
        same_owner,
        Conflict,
        "{} belongs to {}, and a skill's owner never changes",
        skill.id,
        skill.owner
    );
    let Ok(release) = skill.release(version) else { return Ok(None) };
    ensure!(
        release.digest == inspection.digest,
        VersionExists,
        "{} is already published with other content; raise the version",
        release.label()
    );
    Ok(Some(release.state))
}
