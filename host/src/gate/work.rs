//! What a task's worker does: attach artifacts, make runs, and spend.

use super::case::Case;
use super::{Gate, Task};
use crate::agenda::Lease;
use crate::call::Errand;
use crate::catalog::{Actor, Use};
use crate::store::{Tx, sql};
use crate::{Artifact, Attachment, Call, CallResult, Digest, Result, Spent, text};

impl Case {
    pub(super) fn require_outside_worker(&self) -> Result<()> {
        self.session.as_ref().map_or(Ok(()), |session| {
            Err(err!(Denied, "the session {session} does this task, and nobody else can"))
        })
    }
}

impl Gate {
    pub async fn attach(&self, actor: &Actor, id: &str, file: &Attachment) -> Result<Artifact> {
        let (name, media_type, content) =
            (file.name().into(), file.media_type().into(), file.content());
        let artifact =
            Artifact { name, media_type, digest: Digest::of(content), size: content.len() as u64 };
        let mut tx = self.catalog().store.write().await?;
        let mut case = self.lock(&mut tx, Some(actor), id).await?;
        case.require_outside_worker()?;
        if case.attach(&artifact)? {
            put(&mut tx, id, file.name(), content.to_vec()).await?;
            self.save(&mut tx, &mut case).await?;
        }
        tx.commit().await.map(|()| artifact)
    }

    pub async fn artifact(
        &self,
        actor: &Actor,
        id: &str,
        name: &str,
    ) -> Result<(Artifact, Vec<u8>)> {
        // Locked, so that the content is that of the digest.
        let mut tx = self.catalog().store.write().await?;
        let artifact = self.lock(&mut tx, Some(actor), id).await?.artifacts.remove(name);
        let artifact = artifact
            .ok_or_else(|| err!(NotFound, "the task has no artifact {:?}", text::clip(name, 60)))?;
        Ok((artifact, content(&mut tx, id, name).await?))
    }

    /// Counts tokens that an outside agent's own model has used.
    pub async fn spend(&self, actor: &Actor, id: &str, tokens: u64) -> Result<Task> {
        let mut tx = self.catalog().store.write().await?;
        let mut case = self.lock(&mut tx, Some(actor), id).await?;
        case.cap(self.catalog().clock.millis())?;
        case.spend(Spent { fuel: 0, tokens });
        let task = self.save(&mut tx, &mut case).await?;
        tx.commit().await.map(|()| task)
    }

    /// An outside agent's call for a task. It runs to its end, so that giving up does not save the budget.
    pub async fn call(&self, id: String, call: Call) -> Result<CallResult> {
        let release =
            self.catalog().resolve(&call.skill, &call.caller, Use::Direct(None)).await?.release;
        let mut tx = self.catalog().store.write().await?;
        let mut case = self.lock(&mut tx, None, &id).await?;
        if !case.caller.is_same_owner(&call.caller) {
            return Err(super::TASKS.missing(&id));
        }
        case.require_outside_worker()?;
        case.cap(self.catalog().clock.millis())?;
        case.add_worker(&call.skill, release.component)?;
        self.save(&mut tx, &mut case).await?;
        tx.commit().await?;
        let (gate, errand) = (
            self.clone(),
            Errand {
                version: Some(release.version().clone()),
                reason: Some(id.clone()),
                ..Errand::default()
            },
        );
        self.path.to_its_end(async move { gate.run_for(&id, None, call, errand).await }).await
    }

    /// Runs a call within the task's budget, charges it, and attaches its artifacts.
    pub async fn run_for(
        &self,
        id: &str,
        lease: Option<&Lease>,
        call: Call,
        errand: Errand,
    ) -> Result<CallResult> {
        let (catalog, before) = (self.catalog(), self.find(None, id).await?);
        let errand = Errand {
            cap: Some(before.cap(catalog.clock.millis())?),
            verifier: Some(before.terms.verifier.clone().into()),
            ..errand
        };
        let mut outcome = self.path.run_errand(call, &errand).await;

        let mut tx = catalog.store.write().await?;
        let mut case = self.lock(&mut tx, None, id).await?;
        if let Some(lease) = lease {
            lease.fence(&mut tx).await?;
        }
        case.spend(*errand.spent.lock());
        if let Ok(result) = &outcome
            && !result.replayed
        {
            if case.terms.hash == before.terms.hash {
                case.add_run(result.run_id);
            }
            outcome = adopt(&mut tx, &mut case, &result.artifacts).await.and(outcome);
        }
        self.save(&mut tx, &mut case).await?;
        tx.commit().await?;
        // If the budget cut the run short, that is the cause to name. And a session goes no further.
        if outcome.is_err() || lease.is_some() {
            case.cap(catalog.clock.millis())?;
        }
        outcome
    }
}

async fn adopt(tx: &mut Tx, case: &mut Case, artifacts: &[Artifact]) -> Result<()> {
    for artifact in artifacts {
        let stored = sql("SELECT content FROM artifacts WHERE digest = $1 LIMIT 1")
            .text(artifact.digest)
            .one(&mut **tx)
            .await?;
        if case.attach(artifact)? {
            put(tx, &case.id, &artifact.name, stored.get("content")?).await?;
        }
    }
    Ok(())
}

async fn put(tx: &mut Tx, task: &str, name: &str, content: Vec<u8>) -> Result<()> {
    let upsert = sql(
        "INSERT INTO task_artifacts (task, name, content) VALUES ($1, $2, $3) ON CONFLICT (task, name) DO UPDATE SET content = $3",
    );
    upsert.bind(task).bind(name).bind(content).run(&mut **tx).await.map(drop)
}

pub(super) async fn content(tx: &mut Tx, task: &str, name: &str) -> Result<Vec<u8>> {
    sql("SELECT content FROM task_artifacts WHERE task = $1 AND name = $2")
        .bind(task)
        .bind(name)
        .one(&mut **tx)
        .await?
        .get("content")
}
