//! A host of one's own, with a publisher called acme.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use serde_json::Value;
use skillhost::api::BackupKeys;
use skillhost::{
    Caller, Compiler, GrantTerms, Host, HostBuilder, Operator, PublishOptions, Result, Run,
    RunFilter, SigningKey, Timestamp,
};
use sqlx::{AssertSqlSafe, Connection};

use super::{Cli, Skill, files_under, parse, script, write};

pub struct World {
    pub host: Host,
    pub operator: Operator,
    pub key: SigningKey,
    pub folder: tempfile::TempDir,
    pub database: Option<String>,
    /// Milliseconds that the host's clock is ahead.
    ahead: Arc<AtomicI64>,
}

impl World {
    pub async fn new() -> Self {
        Self::with("", |builder| builder).await
    }

    /// `config` is the text of `config.toml`.
    pub async fn with(config: &str, configure: impl FnOnce(HostBuilder) -> HostBuilder) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("home");
        write(home.join("config.toml"), config);
        share_compiled_code(&home);
        let (database, ahead) = (Self::new_database().await, Arc::new(AtomicI64::new(0)));
        let host = configure(builder(&home, &database, &ahead)).open().await.unwrap();
        let (operator, key) = (host.operator("root"), SigningKey::generate());
        operator.trust("acme", &key.public_key()).await.unwrap();
        Self { host, operator, key, folder, database, ahead }
    }

    /// The URL of an empty PostgreSQL database, if the tests run on PostgreSQL.
    pub async fn new_database() -> Option<String> {
        let server = std::env::var("SKILLHOST_TEST_POSTGRES").ok()?;
        let name = format!("test_{}", fastrand::u64(..));
        execute(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).await;
        Some(format!("{server}/{name}"))
    }

    pub fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    /// Gives this home a compile cache of its own, which is empty.
    pub fn unshare_cache(&self) {
        std::fs::remove_file(self.home().join("cache")).unwrap();
    }

    /// Another host on the same home and database, as after a restart.
    pub fn second_host(&self) -> HostBuilder {
        builder(&self.home(), &self.database, &self.ahead)
    }

    /// Another process on the same home and database. Running it blocks a thread, so the test's
    /// runtime needs others, or a write of this host's could keep the database locked meanwhile.
    pub fn cli(&self) -> Cli {
        self.database
            .iter()
            .fold(Cli::new(self.folder.path()), |cli, url| cli.with("SKILLHOST_DATABASE", url))
    }

    /// Changes the database behind the host's back.
    pub async fn sql(&self, statement: &str) {
        execute(&self.url(), statement).await;
    }

    fn url(&self) -> String {
        self.database.clone().unwrap_or(format!("sqlite:{}/skillhost.db", self.home().display()))
    }

    /// How many rows a table has.
    pub async fn count(&self, table: &str) -> i64 {
        let mut connection = sqlx::AnyConnection::connect(&self.url()).await.unwrap();
        sqlx::query_scalar(AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}")))
            .fetch_one(&mut connection)
            .await
            .unwrap()
    }

    /// Runs an insert that selects from `numbers`, whose column `n` goes from 0 to just below `count`.
    pub async fn insert_many(&self, count: usize, insert: &str) {
        self.sql(&format!("WITH RECURSIVE numbers (n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}) {insert}")).await;
    }

    /// Records runs of the usual probe, `step_ms` apart from `start_ms` on, as a release without totals did. A tenth have
    /// failed, they take 1 to 1,000 µs, and 500 users have made them. Returns a host that has opened them.
    pub async fn add_old_runs(&self, count: usize, start_ms: i64, step_ms: i64) -> Host {
        let hex = |value: &str, digits: usize| match self.database {
            Some(_) => format!("lpad(to_hex({value}), {digits}, '0')"),
            None => format!("printf('%0{digits}x', {value})"),
        };
        let time = format!("({start_ms} + n * {step_ms})");
        let id = format!(
            "{} || '-' || {} || '-7000-8000-' || {}",
            hex(&format!("{time} / 65536"), 8),
            hex(&format!("{time} % 65536"), 4),
            hex("n", 12)
        );
        let insert = format!("INSERT INTO runs (id, skill, version, user_id, caller, cause, status, started_at, latency_us, fuel, tokens)
                SELECT {id}, 'acme/probe', '1.0.0', 'u' || (n % 500), '{{}}', 'explicit',
                    CASE WHEN n % 10 = 0 THEN 'failed' ELSE 'completed' END, {time}, 1 + n % 1000, 0, 2 FROM numbers");
        self.insert_many(count, &insert).await;
        let all = if self.database.is_some() { "'~'::bytea" } else { "CAST('~' AS BLOB)" };
        self.sql(&format!(
            "INSERT INTO installation (name, value) VALUES ('untotalled runs', {all})"
        ))
        .await;
        self.second_host().open().await.unwrap()
    }

    /// Spoils the encrypted content of one row.
    pub async fn damage(&self, table: &str, id: &str) {
        self.sql(&format!("UPDATE {table} SET sealed = substr(sealed, 2) WHERE id = '{id}'")).await;
    }

    pub fn pass_time(&self, span: Duration) {
        self.ahead.fetch_add(span.as_millis() as i64, Ordering::SeqCst);
    }

    /// For a test of retention, since nothing is deleted before the database's clock has come that far too.
    pub fn begin_ago(&self, span: Duration) {
        self.ahead.store(-(span.as_millis() as i64), Ordering::SeqCst);
    }

    /// The clock runs on from there.
    pub fn set_time(&self, time: &str) {
        self.ahead.store(
            parse::<Timestamp>(time).as_millisecond() - Timestamp::now().as_millisecond(),
            Ordering::SeqCst,
        );
    }

    pub async fn draft(&self, skill: &Skill) {
        self.operator.publish(skill.signed(&self.key), &PublishOptions::default()).await.unwrap();
    }

    pub async fn publish(&self, skill: &Skill) {
        self.operator.publish(skill.signed(&self.key), &PublishOptions::approved()).await.unwrap();
    }

    /// Publishes, and grants all that the skill declares to everyone.
    pub async fn install(&self, skill: &Skill) {
        self.publish(skill).await;
        let manifest = self.operator.show(&parse(&skill.id)).await.unwrap().manifest;
        let declared: Vec<_> = manifest.declared().cloned().collect();
        self.operator
            .grant(&manifest.id, &declared, &parse("system"), &GrantTerms::default())
            .await
            .unwrap();
    }

    pub async fn grant(&self, skill: &str, permission: &str, scope: &str) {
        self.operator
            .grant(&parse(skill), &[parse(permission)], &parse(scope), &GrantTerms::default())
            .await
            .unwrap();
    }

    pub async fn revoke(&self, skill: &str, permission: &str, scope: &str) {
        self.operator.revoke(&parse(skill), &[parse(permission)], &parse(scope)).await.unwrap();
    }

    pub async fn bind(&self, skill: &str, scope: &str, binding: skillhost::Binding) {
        self.operator.bind(&parse(skill), &parse(scope), &binding).await.unwrap();
    }

    /// Has a probe run `steps`, and returns their results.
    pub async fn run(&self, skill: &str, caller: Caller, steps: Value) -> Result<Value> {
        Ok(self.host.call(script(skill, caller, steps)).await?.output)
    }

    /// Has the usual probe run one step for ann, and returns its result.
    pub async fn step(&self, step: Value) -> Result<Value> {
        Ok(self.run(super::PROBE, super::ann(), Value::Array(vec![step])).await?[0].take())
    }

    /// The version of a prompt skill that `caller` gets.
    pub async fn version_for(&self, skill: &str, caller: &Caller) -> Result<String> {
        Ok(self.host.load(&parse(skill), None, caller).await?.version.to_string())
    }

    pub async fn select(&self, text: &str) -> skillhost::select::Selection {
        self.host.select(&skillhost::Query::new(text, super::ann())).await.unwrap()
    }

    /// The name of the skill that is picked for ann's message, or `-`.
    pub async fn pick(&self, text: &str) -> String {
        self.select(text).await.primary.map_or("-".into(), |pick| pick.skill.name().into())
    }

    /// Newest first.
    pub async fn runs(&self) -> Vec<Run> {
        let mut filter = RunFilter::default();
        filter.limit = Some(100_000);
        self.operator.runs(&filter).await.unwrap()
    }

    /// Whether `text` is in any file of the home folder, or in any row of the database.
    pub async fn stores(&self, text: &str) -> bool {
        let backup = tempfile::tempdir().unwrap();
        self.operator.backup(&backup.path().join("all"), BackupKeys::Omitted).await.unwrap();
        // Another process does the reading: closing a SQLite file here would drop this one's locks on it.
        let files = [files_under(&self.home()), files_under(backup.path())].concat();
        std::process::Command::new("grep")
            .args(["-qaF", "--", text])
            .args(files)
            .status()
            .unwrap()
            .success()
    }
}

/// So that each guest is compiled once and not once a test.
pub fn share_compiled_code(home: &Path) {
    let compiled = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
    [&compiled, home].iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    std::os::unix::fs::symlink(compiled, home.join("cache")).unwrap();
}

fn builder(home: &Path, database: &Option<String>, ahead: &Arc<AtomicI64>) -> HostBuilder {
    let ahead = ahead.clone();
    let clock = move || {
        Timestamp::from_millisecond(
            Timestamp::now().as_millisecond() + ahead.load(Ordering::SeqCst),
        )
        .unwrap()
    };
    database.iter().fold(
        Host::builder(home)
            .compiler(Compiler::Process(Cli::BINARY.into()))
            .clock(clock)
            .interpreter_cache(skillhost_authoring::interpreter_cache().unwrap()),
        HostBuilder::database,
    )
}

async fn execute(url: &str, statement: &str) {
    sqlx::any::install_default_drivers();
    let mut connection = sqlx::AnyConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
    connection.close().await.unwrap();
}
