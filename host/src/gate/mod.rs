//! Tasks: work under a contract, which only a verifier's pass or a person's decision completes.

mod case;
mod evidence;
mod report;
mod stage;
mod verify;
mod work;

use std::sync::Arc;

use case::Case;
pub(crate) use case::Terms;
pub use evidence::{Evidence, EvidenceKind};
pub use report::{Findings, Report, Task};
use serde_json::json;
pub use stage::{Ruling, Stage};

use crate::agenda::{Delivered, Table, lock_user, owned};
use crate::call::{CallPath, Verifier};
use crate::catalog::{Actor, Awaited, Catalog, Edit, Release, Use};
use crate::store::{Row, Tx, sql};
use crate::time::days;
use crate::{Caller, Contract, Digest, Filter, Result, Scope};

const TASKS: Table = Table { name: "tasks", noun: "task", expires: true };
const VERIFY_TOOL: &str = "verify";

#[derive(Clone)]
pub(crate) struct Gate {
    pub path: Arc<CallPath>,
}

impl Gate {
    fn catalog(&self) -> &Catalog {
        self.path.catalog()
    }

    fn read(&self, row: &Row) -> Result<Case> {
        let mut case: Case = self.catalog().vault.open_column(row, "sealed")?;
        case.settle(self.catalog().clock.millis())?;
        Ok(case)
    }

    async fn find(&self, actor: Option<&Actor>, id: &str) -> Result<Case> {
        self.read(&TASKS.find(self.catalog(), actor, id).await?)
    }

    async fn lock(&self, tx: &mut Tx, actor: Option<&Actor>, id: &str) -> Result<Case> {
        self.read(&TASKS.lock(tx, actor, id).await?)
    }

    async fn lock_unless_damaged(&self, tx: &mut Tx, id: &str) -> Result<Option<Case>> {
        let row = TASKS.lock(tx, None, id).await?;
        TASKS.unless_damaged(self.catalog(), tx, &row, self.read(&row)).await
    }

    async fn save(&self, tx: &mut Tx, case: &mut Case) -> Result<Task> {
        let catalog = self.catalog();
        case.settle(catalog.clock.millis())?;
        let expires_at = case
            .stage()
            .has_ended()
            .then(|| catalog.clock.after(days(catalog.settings.retention.tasks_days)));
        let update = sql(
            "UPDATE tasks SET status = $2, due_at = $3, expires_at = $4, sealed = $5 WHERE id = $1",
        );
        let update =
            update.bind(case.id.as_str()).text(case.stage()).bind(case.due_at()).bind(expires_at);
        update.bind(catalog.vault.seal(&case.id, case)?).run(&mut **tx).await?;
        Ok(case.view())
    }

    /// Fixes the verifier's version as the one that `caller` gets now.
    pub async fn terms(&self, contract: Contract, caller: &Caller) -> Result<Terms> {
        contract.check()?;
        let resolved =
            self.catalog().resolve(&contract.verifier, caller, Use::Verifier(None)).await;
        let release = resolved.map_err(|error| error.about("the verifier"))?.release;
        let verifies = release.manifest.tools.iter().any(|tool| tool.name == VERIFY_TOOL);
        ensure!(
            verifies,
            InvalidInput,
            "{} is no verifier: it has no tool named `{VERIFY_TOOL}`",
            contract.verifier
        );
        let hash = Digest::of(json!([contract, release.digest]).to_string().as_bytes());
        let verifier = Verifier { skill: contract.verifier.clone(), component: release.component };
        Ok(Terms { contract, verifier_version: release.version().clone(), verifier, hash })
    }

    /// For an outside agent.
    pub async fn open(
        &self,
        contract: Contract,
        caller: &Caller,
        key: Option<&str>,
    ) -> Result<Task> {
        let agenda = &self.path.services.agenda;
        let key = agenda.request_key("task", key, caller, || json!(contract))?;
        let open = async {
            let terms = self.terms(contract, caller).await?;
            let mut tx = self.catalog().store.write().await?;
            let task = self.open_in(&mut tx, terms, caller, None).await?;
            agenda.record(&mut tx, &key, &task.id).await?;
            tx.commit().await.map(|()| task)
        };
        match agenda.once::<_, String>(&key, open).await? {
            Delivered::First(task) => Ok(task),
            Delivered::Again(id) => self.task(None, &id).await,
        }
    }

    /// `session` is the id and the workflow of the one that does it.
    pub async fn open_in(
        &self,
        tx: &mut Tx,
        terms: Terms,
        caller: &Caller,
        session: Option<(&str, &Release)>,
    ) -> Result<Task> {
        let (catalog, user) = (self.catalog(), caller.user_id());
        lock_user(tx, caller).await?;
        let (open, limit) = (
            sql(
                "SELECT COUNT(*) AS n FROM tasks WHERE user_id = $1 AND org = $2 AND expires_at IS NULL",
            ),
            catalog.settings.quotas.tasks,
        );
        ensure!(
            open.bind(user).bind(caller.org_id()).one(&mut **tx).await?.number("n")? < limit.into(),
            OverBudget,
            "one user may have {limit} open tasks at most; stop some with `skillhost task decide TASK stop`"
        );
        let mut case = Case::open(
            terms,
            caller.clone(),
            session.map(|(id, _)| id.into()),
            catalog.clock.millis(),
        );
        session.iter().try_for_each(|(_, release)| {
            case.add_worker(&release.manifest.id, release.component)
        })?;
        let insert = "INSERT INTO tasks ({owner}, id, skill, status, sealed) VALUES ($1, $2, $3, $4, $5, $6, '', $7)";
        owned(insert, caller)
            .bind(case.id.as_str())
            .optional_text(session.map(|(_, release)| &release.manifest.id))
            .bind(Vec::<u8>::new())
            .run(&mut **tx)
            .await?;
        self.save(tx, &mut case).await
    }

    pub async fn task(&self, actor: Option<&Actor>, id: &str) -> Result<Task> {
        Ok(self.find(actor, id).await?.view())
    }

    pub async fn tasks(&self, actor: &Actor, filter: &Filter<Stage>) -> Result<Vec<Task>> {
        self.settle_due().await?;
        TASKS.page(self.catalog(), actor, filter, |row| Ok(self.read(row)?.view())).await
    }

    pub async fn amend(&self, actor: &Actor, id: &str, contract: Contract) -> Result<Task> {
        let terms = self.terms(contract, &self.find(Some(actor), id).await?.caller).await?;
        let mut edit = self.catalog().edit(actor).await?;
        let mut case = self.lock(&mut edit.tx, Some(actor), id).await?;
        let detail = json!({"task": id, "from": case.terms.hash, "to": terms.hash});
        case.amend(terms)?;
        self.audit(edit, case, "task.amend", detail).await
    }

    pub async fn decide(
        &self,
        actor: &Actor,
        id: &str,
        ruling: Ruling,
        reason: &str,
    ) -> Result<Task> {
        crate::catalog::check_reason(reason)?;
        let mut edit = self.catalog().edit(actor).await?;
        let mut case = self.lock(&mut edit.tx, Some(actor), id).await?;
        case.decide(ruling, actor.to_string(), reason)?;
        Awaited::Decision(id.into()).wake(&mut edit.tx, self.catalog().clock.millis()).await?;
        let detail =
            json!({"task": id, "ruling": ruling, "reason": reason, "contract": case.terms.hash});
        self.audit(edit, case, "task.decide", detail).await
    }

    async fn audit(
        &self,
        mut edit: Edit<'_>,
        mut case: Case,
        action: &str,
        detail: serde_json::Value,
    ) -> Result<Task> {
        let task = self.save(&mut edit.tx, &mut case).await?;
        edit.commit(
            action,
            &task.contract.verifier,
            case.caller.user.map(Scope::User).as_ref(),
            detail,
        )
        .await?;
        Ok(task)
    }

    /// For a session that ends without completing its task.
    pub async fn stop(&self, tx: &mut Tx, id: &str, reason: String) -> Result<()> {
        let case = match self.lock_unless_damaged(tx, id).await {
            Err(error) if error.code() == crate::ErrorCode::NotFound => None,
            case => case?,
        };
        let Some(mut case) = case else { return Ok(()) };
        case.stop(reason)?;
        self.save(tx, &mut case).await.map(drop)
    }

    /// Stores what time has done to some tasks, and says whether there were any.
    pub async fn settle_due(&self) -> Result<bool> {
        let due = TASKS.due(self.catalog()).await?;
        for id in &due {
            let mut tx = self.catalog().store.write().await?;
            if let Some(mut case) = self.lock_unless_damaged(&mut tx, id).await? {
                self.save(&mut tx, &mut case).await?;
            }
            tx.commit().await?;
        }
        Ok(!due.is_empty())
    }
}
