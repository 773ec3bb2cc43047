//! Triggers that are set up at run time, each for one caller.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Agenda, Delivered, Filter, JobStatus, Order, RequestKey, Table, lock_user, owned, reachable,
    sound,
};
use crate::catalog::{Actor, Release, Use};
use crate::id::new_id;
use crate::package::MAX_JOB_INPUT;
use crate::store::{Row, Tx, sql};

use crate::{Caller, ErrorCode, Result, Scene, Scope, SkillId, When};

pub(super) const SCHEDULES: Table = Table { name: "schedules", noun: "schedule", expires: false };

/// A request to run a tool in the background.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewSchedule {
    /// The skill, which must have `background` among its scopes.
    pub skill: SkillId,
    /// The tool. A skill's sole tool needs no naming.
    pub tool: Option<String>,
    /// A JSON object.
    pub input: Value,
    /// When it fires.
    pub when: When,
    /// On whose behalf, and in which time zone.
    pub caller: Caller,
    /// Makes a repeat return the first schedule instead of adding another.
    pub idempotency_key: Option<String>,
}

impl NewSchedule {
    /// For the skill's sole tool, with no input. Set the other fields as needed.
    pub fn new(skill: SkillId, when: When, caller: Caller) -> Self {
        Self { skill, tool: None, input: json!({}), when, caller, idempotency_key: None }
    }
}

/// A tool that will be run in the background.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Schedule {
    /// Cancel it by this.
    pub id: String,
    /// The skill. Each firing runs the version that the caller gets then.
    pub skill: SkillId,
    /// The skill's name for it, if the skill made it.
    pub name: Option<String>,
    /// The tool.
    pub tool: String,
    /// Its input.
    pub input: Value,
    /// When it fires.
    #[serde(flatten)]
    pub when: When,
    /// On whose behalf.
    pub caller: Caller,
    /// The soonest that it fires, if the clock decides.
    #[schemars(with = "Option<String>")]
    pub next_at: Option<Timestamp>,
    /// When it is added: what would make it fail if it fired now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    pub name: Option<String>,
    pub order: Order,
}

impl NewSchedule {
    /// Checks it against the version that would run now.
    pub(crate) async fn check(self, release: &Release, is_own: bool) -> Result<Order> {
        let (manifest, Self { tool, mut input, when, caller, .. }) = (&release.manifest, self);
        ensure!(
            manifest.scopes.contains(&Scene::Background),
            Unavailable,
            "{} does not run in the background; its manifest needs \"background\" among its `scopes`",
            manifest.id
        );
        ensure!(
            caller.user.is_some() || !matches!(when, When::Inactive(_)),
            InvalidInput,
            "only a user can be inactive; pass --user"
        );
        crate::json::check_depth(&input)?;
        let (tool, size) = (manifest.find_tool(tool.as_deref())?, input.to_string().len());
        ensure!(
            size <= MAX_JOB_INPUT,
            TooLarge,
            "a schedule's input may have {MAX_JOB_INPUT} bytes at most"
        );
        if !when.adds_input() {
            let checked = release
                .schemas(tool)
                .await?
                .input
                .check(input, size, ErrorCode::InvalidInput)
                .await;
            input = checked.map_err(|error| {
                error.about(format!("the input does not fit {}", manifest.tools[tool].name))
            })?;
        }
        let Value::Object(input) = input else {
            return Err(err!(InvalidInput, "the input must be a JSON object"));
        };
        Ok(Order {
            caller: caller.in_background()?,
            tool: manifest.tools[tool].name.clone(),
            input,
            when,
            is_own,
        })
    }
}

impl Agenda {
    /// An operator's or a server's schedule.
    pub async fn add_schedule(&self, new: NewSchedule) -> Result<Schedule> {
        // "In 90 minutes" is another time at each delivery.
        let when = Some(&new.when).filter(|when| !matches!(when, When::At(_)));
        let request = || json!([new.skill, new.tool, new.input, when]);
        let key =
            self.request_key("schedule", new.idempotency_key.as_deref(), &new.caller, request)?;
        let (Delivered::First(schedule) | Delivered::Again(schedule)) =
            self.once(&key, self.add_new(new, &key)).await?;
        Ok(schedule)
    }

    async fn add_new(&self, new: NewSchedule, key: &RequestKey) -> Result<Schedule> {
        let (skill, caller) = (new.skill.clone(), new.caller.in_background()?);
        let release = self.catalog.resolve(&skill, &caller, Use::Queueing).await?.release.clone();
        let order = new.check(&release, false).await?;
        let due_at = order.when.first(self.catalog.clock.now(), caller.tz.as_deref())?;
        let mut tx = self.catalog.store.write().await?;
        let schedule = self.put_schedule(&mut tx, &skill, None, order, due_at).await?;
        self.record(&mut tx, key, &schedule).await?;
        tx.commit().await?;
        let refusal = self
            .catalog
            .resolve(&skill, &caller, Use::Direct(None))
            .await
            .err()
            .map(crate::Error::logged);
        Ok(Schedule {
            warnings: refusal
                .iter()
                .map(|refusal| format!("as things stand it will not run: {refusal}"))
                .collect(),
            ..schedule
        })
    }

    fn name_hash(&self, skill: &SkillId, caller: &Caller, name: &str) -> String {
        let parts =
            [skill.as_str(), &caller.owner(), caller.group.as_deref().unwrap_or_default(), name];
        self.catalog.vault.within(caller.org_id(), self.catalog.vault.hash("schedule", &parts))
    }

    /// Stores a schedule, in place of any that has this name.
    pub async fn put_schedule(
        &self,
        tx: &mut Tx,
        skill: &SkillId,
        name: Option<&str>,
        order: Order,
        due_at: Option<i64>,
    ) -> Result<Schedule> {
        let (caller, limit) = (order.caller.clone(), self.catalog.settings.quotas.schedules);
        lock_user(tx, &caller).await?;
        if let Some(name) = name {
            self.remove_named(tx, skill, &order.caller, name).await?;
        }
        let held = sql(
            "SELECT COUNT(*) AS n FROM schedules WHERE user_id = $1 AND org = $2 AND skill = $3",
        )
        .bind(caller.user_id())
        .bind(caller.org_id())
        .text(skill);
        ensure!(
            held.one(&mut **tx).await?.number("n")? < limit.into(),
            OverBudget,
            "{skill} may have {limit} schedules for one user at most; cancel some first"
        );
        let (id, hash, topic) = (
            new_id("sch"),
            name.map(|name| self.name_hash(skill, &order.caller, name)),
            order.when.topic()?,
        );
        let sealed =
            self.catalog.vault.seal(&id, &Stored { name: name.map(String::from), order })?;
        let insert = "INSERT INTO schedules ({owner}, id, skill, name_hash, topic, due_at, reckoned_at, created_at, sealed)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, $11) RETURNING *";
        let insert = owned(insert, &caller)
            .bind(id)
            .text(skill)
            .bind(hash)
            .bind(topic)
            .bind(due_at)
            .bind(self.catalog.clock.millis());
        self.read_schedule(&insert.bind(sealed).one(&mut **tx).await?)
    }

    pub async fn remove_named(
        &self,
        tx: &mut Tx,
        skill: &SkillId,
        caller: &Caller,
        name: &str,
    ) -> Result<bool> {
        Ok(sql("DELETE FROM schedules WHERE name_hash = $1")
            .bind(self.name_hash(skill, caller, name))
            .run(&mut **tx)
            .await?
            > 0)
    }

    /// The names of the schedules that a skill has made for `caller`.
    pub async fn schedule_names(&self, skill: &SkillId, caller: &Caller) -> Result<Vec<String>> {
        let query = sql("SELECT * FROM schedules WHERE user_id = $1 AND skill = $2")
            .bind(caller.user_id())
            .text(skill);
        let rows = query.rows(&self.catalog.store.pool).await?;
        let all = sound(&self.catalog, &rows, |row| self.read_schedule(row)).await?;
        let own = all.into_iter().filter(|schedule| {
            schedule.caller.is_same_owner(caller) && schedule.caller.group == caller.group
        });
        let mut names: Vec<_> = own.filter_map(|schedule| schedule.name).collect();
        names.sort();
        Ok(names)
    }

    fn read_schedule(&self, row: &Row) -> Result<Schedule> {
        let Stored { name, order: Order { caller, tool, input, when, .. } } =
            self.catalog.vault.open_column(row, "sealed")?;
        Ok(Schedule {
            id: row.get("id")?,
            skill: row.parse("skill")?,
            name,
            tool,
            input: input.into(),
            when,
            caller,
            next_at: row.optional_time("due_at")?,
            warnings: Vec::new(),
        })
    }

    pub async fn schedules(&self, actor: &Actor, filter: &Filter) -> Result<Vec<Schedule>> {
        SCHEDULES.page(&self.catalog, actor, filter, |row| self.read_schedule(row)).await
    }

    /// Also cancels its jobs that have not ended, even if it has fired for the last time.
    pub async fn cancel_schedule(&self, actor: &Actor, id: &str) -> Result<()> {
        if !id.starts_with("sch_") {
            return Err(SCHEDULES.missing(id));
        }
        let mut edit = self.catalog.edit(actor).await?;
        let schedule = SCHEDULES
            .by_id("DELETE FROM {table} WHERE {test} RETURNING *", Some(actor), id)?
            .optional(&mut *edit.tx)
            .await?;
        let jobs = "SELECT * FROM jobs WHERE origin >= $5 AND origin <= $5 || '/~' AND expires_at IS NULL AND {reach}";
        let jobs = reachable(jobs, Some(actor))?.bind(id).rows(&mut *edit.tx).await?;
        for job in &jobs {
            self.end_job(&mut edit.tx, &job.get::<String>("id")?, JobStatus::Cancelled).await?;
        }
        let row = schedule.iter().chain(&jobs).next().ok_or_else(|| SCHEDULES.missing(id))?;
        edit.commit(
            "schedule.cancel",
            row.get::<String>("skill")?,
            row.user()?.map(Scope::User).as_ref(),
            json!({"schedule": id}),
        )
        .await
    }
}
