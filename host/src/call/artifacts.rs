//! Storing and fetching the files that runs make.

use super::CallPath;
use crate::agenda::{owned, reachable, sound};
use crate::capability::Invocation;
use crate::catalog::Actor;
use crate::settings::MIB;
use crate::store::{Row, sql};
use crate::{Artifact, Digest, Result, RunId};

impl Artifact {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            name: row.get("name")?,
            media_type: row.get("media_type")?,
            digest: row.parse("digest")?,
            size: row.number("size")?,
        })
    }
}

impl CallPath {
    /// Stores a successful call's artifacts, and lists them after those of the skills that it called.
    pub(super) async fn store_artifacts(&self, call: &Invocation) -> Result<Vec<Artifact>> {
        let (files, mut listed) = {
            let mut trace = call.trace.lock();
            (std::mem::take(&mut trace.artifacts), std::mem::take(&mut trace.nested_artifacts))
        };
        if files.is_empty() {
            return Ok(listed);
        }
        let store = async {
            let catalog = self.catalog();
            let (skill, user) = (&call.release.manifest.id, call.caller.user.as_deref());
            let expires_at =
                catalog.clock.after(crate::time::days(catalog.settings.retention.artifacts_days));
            let mut tx = catalog.store.write().await?;
            let held = "SELECT CAST(SUM(size) AS BIGINT) AS size FROM artifacts
                WHERE skill = $1 AND (user_id = $2 OR (user_id IS NULL AND $2 IS NULL)) AND expires_at > $3 AND org = $4";
            let held = sql(held)
                .text(skill)
                .bind(user)
                .bind(catalog.clock.millis())
                .bind(call.caller.org_id())
                .one(&mut *tx)
                .await?
                .number("size")?;
            let (added, limit) = (
                files.values().map(|file| file.content().len() as u64).sum::<u64>(),
                catalog.settings.quotas.artifacts_mb,
            );
            ensure!(
                held + added <= u64::from(limit) * MIB as u64,
                OverBudget,
                "{skill} may keep {limit} MB of artifacts for one user at most"
            );
            for (name, file) in files {
                let content = file.content();
                let artifact = Artifact {
                    name,
                    media_type: file.media_type().into(),
                    digest: Digest::of(content),
                    size: content.len() as u64,
                };
                let insert = "INSERT INTO artifacts ({owner}, run_id, name, skill, media_type, digest, size, expires_at, content)
                    VALUES (NULLIF($1, ''), $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";
                let insert = owned(insert, &call.caller)
                    .text(call.run_id)
                    .text(&artifact.name)
                    .text(skill)
                    .text(&artifact.media_type);
                insert
                    .text(artifact.digest)
                    .number(artifact.size)
                    .bind(expires_at)
                    .bind(content.to_vec())
                    .run(&mut *tx)
                    .await?;
                listed.push(artifact);
            }
            tx.commit().await?;
            Ok(listed)
        };
        Box::pin(store).await
    }

    pub async fn artifacts_of(&self, run: RunId) -> Result<Vec<Artifact>> {
        let query = sql(
            "SELECT name, media_type, digest, size FROM artifacts WHERE run_id = $1 AND expires_at > $2 ORDER BY name",
        );
        let rows = query
            .text(run)
            .bind(self.catalog().clock.millis())
            .rows(&self.catalog().store.pool)
            .await?;
        sound(self.catalog(), &rows, Artifact::read).await
    }

    /// A user gets only what their own calls made.
    pub async fn artifact(&self, actor: &Actor, digest: Digest) -> Result<(Artifact, Vec<u8>)> {
        let query = reachable(
            "SELECT * FROM artifacts WHERE digest = $5 AND expires_at > $6 AND {reach} LIMIT 1",
            Some(actor),
        )?;
        let row = query
            .text(digest)
            .bind(self.catalog().clock.millis())
            .optional(&self.catalog().store.pool)
            .await?;
        let row = row
            .ok_or_else(|| err!(NotFound, "there is no artifact {digest}; it may have expired"))?;
        Ok((Artifact::read(&row)?, row.get("content")?))
    }
}
