//! Triggers that are set up at run time, each for one caller.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sqlx::AssertSqlSafe;

use super::{Agenda, BATCH, Filter, JobStatus, Order, Overlap, Table, lock_user};
use crate::catalog::{Actor, Release, Use};
use crate::id::new_id;
use crate::package::MAX_JOB_INPUT;
use crate::store::{Row, Tx, sql};
use crate::when::STATE_TOPIC;
use crate::{Caller, ErrorCode, Result, Scene, Scope, SkillId, When};

const SCHEDULES: Table = Table { name: "schedules", noun: "schedule" };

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
}

impl NewSchedule {
    /// For the skill's sole tool, with no input. Set the other fields as needed.
    pub fn new(skill: SkillId, when: When, caller: Caller) -> Self {
        Self { skill, tool: None, input: json!({}), when, caller }
    }
}

/// A tool that will be run in the background.
#[derive(Debug, Clone, Serialize, JsonSchema)]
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    name: Option<String>,
    order: Order,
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
        crate::text::check_depth(&input)?;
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
        let (skill, caller) = (new.skill.clone(), new.caller.in_background()?);
        let release = self.catalog.resolve(&skill, &caller, Use::Queueing).await?.release.clone();
        let order = new.check(&release, false).await?;
        let due_at = order.when.first(self.catalog.clock.now(), caller.tz.as_deref())?;
        let mut tx = self.catalog.store.write().await?;
        let schedule = self.put_schedule(&mut tx, &skill, None, order, due_at).await?;
        tx.commit().await?;
        let refusal = self.catalog.resolve(&skill, &caller, Use::Direct(None)).await.err();
        Ok(Schedule {
            warnings: refusal
                .iter()
                .map(|refusal| format!("as things stand it will not run: {refusal}"))
                .collect(),
            ..schedule
        })
    }

    fn name_hash(&self, skill: &SkillId, caller: &Caller, name: &str) -> String {
        self.catalog.vault.hash(
            "schedule",
            &[skill.as_str(), &caller.owner(), caller.group.as_deref().unwrap_or_default(), name],
        )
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
        let (user, limit) =
            (order.caller.user_id().to_owned(), self.catalog.settings.quotas.schedules);
        lock_user(tx, &user).await?;
        if let Some(name) = name {
            self.remove_named(tx, skill, &order.caller, name).await?;
        }
        let held = sql("SELECT COUNT(*) AS n FROM schedules WHERE user_id = $1 AND skill = $2")
            .bind(user.as_str())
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
        let insert = "INSERT INTO schedules (id, skill, user_id, name_hash, topic, due_at, created_at, sealed) VALUES ($1, $2, $3, $4, $5, $6, $7, $8) RETURNING *";
        let insert = sql(insert)
            .bind(id)
            .text(skill)
            .bind(user)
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
        let all = query.all(&self.catalog.store.pool, |row| self.read_schedule(row)).await?;
        let own = all.into_iter().filter(|schedule| {
            schedule.caller.owner() == caller.owner() && schedule.caller.group == caller.group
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

    fn read_order(&self, row: &Row) -> Result<(String, SkillId, Order)> {
        Ok((
            row.get("id")?,
            row.parse("skill")?,
            self.catalog.vault.open_column::<Stored>(row, "sealed")?.order,
        ))
    }

    pub async fn schedules(&self, actor: &Actor, filter: &Filter) -> Result<Vec<Schedule>> {
        SCHEDULES
            .page(&self.catalog, actor, filter)
            .await?
            .iter()
            .map(|row| self.read_schedule(row))
            .collect()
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
        let jobs = sql(
            "SELECT * FROM jobs WHERE origin >= $1 AND origin <= $1 || '/~' AND expires_at IS NULL AND ($2 IS NULL OR user_id = $2)",
        );
        let jobs = jobs.bind(id).bind(actor.user()).rows(&mut *edit.tx).await?;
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

    /// Turns some of the schedules that are due into jobs, and says whether there were any.
    pub async fn fire_schedules(&self) -> Result<bool> {
        let (store, now) = (&self.catalog.store, self.catalog.clock.now());
        if SCHEDULES.due(&self.catalog).await?.is_empty() {
            return Ok(false);
        }
        let mut tx = store.write().await?;
        let due = format!("SELECT *, (SELECT seen_at FROM users WHERE users.user_id = schedules.user_id) AS seen_at
            FROM schedules WHERE due_at <= $1 ORDER BY due_at LIMIT {BATCH} {}", store.skip_locked());
        let rows = sql(AssertSqlSafe(due)).bind(now.as_millisecond()).rows(&mut *tx).await?;
        for row in &rows {
            let (id, skill, order) = self.read_order(row)?;
            let active_at =
                row.get::<Option<i64>>("seen_at")?.unwrap_or_default().max(row.get("created_at")?);
            let not_yet = order
                .when
                .silence_ms()?
                .map(|silence| active_at.saturating_add(silence))
                .filter(|end| *end > now.as_millisecond());
            let is_left_out = not_yet.is_none()
                && self.enqueue(&mut tx, &skill, &order, &id, Overlap::Skip).await?.is_none();
            let next = match order.when {
                // It has no next slot, so it waits for room in the queue.
                When::At(_) if is_left_out => sql("UPDATE schedules SET due_at = $2 WHERE id = $1")
                    .bind(id)
                    .bind(now.as_millisecond() + 60_000),
                When::At(_) => sql("DELETE FROM schedules WHERE id = $1").bind(id),
                _ => sql("UPDATE schedules SET due_at = $2 WHERE id = $1")
                    .bind(id)
                    .bind(not_yet.or(order.when.again(now, order.caller.tz.as_deref()))),
            };
            next.run(&mut *tx).await?;
        }
        tx.commit().await?;
        Ok(!rows.is_empty())
    }

    /// Queues a job for each schedule that listens to `topic`: the user's, or with none those of
    /// everyone within the caller's other scopes.
    /// Returns each one's id, or nothing where the queue was full.
    pub async fn fire_subscribers(
        &self,
        topic: &str,
        caller: &Caller,
        payload: &Map<String, Value>,
    ) -> Result<Vec<Option<String>>> {
        let (mut jobs, mut last) = (Vec::new(), String::new());
        loop {
            // With a user, their own index is the narrower one.
            let query = match caller.user.as_deref() {
                Some(user) => sql("SELECT * FROM schedules WHERE topic || '' = $1 AND id > $2 AND user_id = $4 ORDER BY id LIMIT $3").bind(topic).bind(last.as_str()).number(BATCH).bind(user),
                None => sql("SELECT * FROM schedules WHERE topic = $1 AND id > $2 ORDER BY id LIMIT $3").bind(topic).bind(last.as_str()).number(BATCH),
            };
            let listeners = query.all(&self.catalog.store.pool, |row| self.read_order(row)).await?;
            if listeners.is_empty() {
                return Ok(jobs);
            }
            let mut tx = self.catalog.store.write().await?;
            for (id, skill, order) in listeners {
                let is_within =
                    || caller.scopes().all(|scope| order.caller.scopes().any(|own| own == scope));
                let hears =
                    if caller.user.is_some() { order.may_hear(caller) } else { is_within() };
                if hears {
                    jobs.push(
                        self.enqueue(&mut tx, &skill, &order.with(payload), &id, Overlap::Allow)
                            .await?,
                    );
                }
                last = id;
            }
            tx.commit().await?;
        }
    }

    /// Queues the jobs that a change of `key` sets off, in the transaction of that change. The manifest's
    /// own triggers fire only if they are `granted`.
    pub async fn fire_state(
        &self,
        tx: &mut Tx,
        release: &Release,
        granted: bool,
        caller: &Caller,
        key: &str,
    ) -> Result<()> {
        let skill = &release.manifest.id;
        let query =
            sql("SELECT * FROM schedules WHERE user_id = $1 AND skill = $2 AND topic || '' = $3")
                .bind(caller.user_id())
                .text(skill)
                .bind(STATE_TOPIC);
        let stored = query.all(&mut **tx, |row| self.read_order(row)).await?.into_iter();
        let stored =
            stored.filter(|(_, _, order)| order.may_hear(caller)).map(|(id, _, order)| (id, order));
        let declared = release.manifest.triggers.iter().enumerate().filter(|_| granted);
        let declared = declared.filter_map(|(place, trigger)| {
            Some((format!("{skill}#{place}"), Order::declared(trigger, caller).ok()?))
        });
        let payload = Map::from_iter([("key".into(), key.into())]);
        for (origin, order) in stored.chain(declared).collect::<Vec<_>>() {
            if matches!(&order.when, When::State(prefix) if key.starts_with(prefix)) {
                let origin = format!(
                    "{origin}/{}",
                    self.catalog.vault.hash("state", &[&json!(order.caller).to_string(), key])
                );
                self.enqueue(tx, skill, &order.with(&payload), &origin, Overlap::Merge).await?;
            }
        }
        Ok(())
    }
}
