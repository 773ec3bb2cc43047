//! A database that other programs use too, roles with few rights, and PgBouncer.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{connect, execute, server_file};
use crate::support::*;

const ANOTHER_PROGRAM: &str = "CREATE TABLE public.users (name TEXT); INSERT INTO public.users VALUES ('theirs');
    CREATE TABLE public._sqlx_migrations (version BIGINT, description TEXT, success BOOLEAN, checksum BYTEA);
    INSERT INTO public._sqlx_migrations VALUES (1, 'users', true, 'a'), (20240101, 'more', true, 'b')";

struct Database {
    url: String,
    folder: TempDir,
}

impl Database {
    async fn new() -> Self {
        Self { url: World::new_database().await.unwrap(), folder: tempfile::tempdir().unwrap() }
    }

    fn name(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    /// A new role with no rights, and its URL.
    async fn role(&self) -> (String, String) {
        let role = format!("role_{}", fastrand::u64(..));
        self.sql(&format!("CREATE ROLE {role} LOGIN")).await;
        (role.clone(), self.url.replace("skillhost@", &format!("{role}@")))
    }

    async fn sql(&self, statement: &str) {
        execute(&mut connect(&self.url).await, statement).await;
    }

    async fn texts(&self, query: &'static str) -> Vec<String> {
        sqlx::query_scalar(query).fetch_all(&mut connect(&self.url).await).await.unwrap()
    }

    async fn schemas_in_use(&self) -> Vec<String> {
        self.texts("SELECT schemaname::text FROM pg_tables WHERE tablename = 'api_keys' ORDER BY 1")
            .await
    }

    fn cli(&self, url: &str) -> Cli {
        Cli::new(self.folder.path()).with("SKILLHOST_DATABASE", url)
    }
}

/// Makes an API key, and returns how many there are.
#[track_caller]
fn add_key(cli: &Cli) -> usize {
    cli.ok("apikey create --role app");
    cli.ok("apikey list").as_array().unwrap().len()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn another_programs_tables_and_migrations_are_left_alone() {
    let database = Database::new().await;
    let (role, url) = database.role().await;
    database.sql(ANOTHER_PROGRAM).await;
    database.sql(&format!("GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")).await;
    let cli = database.cli(&url);
    refused(cli.json("list"), Internal, "CREATE SCHEMA skillhost");

    database.sql(&format!("GRANT CREATE ON DATABASE {} TO {role}", database.name())).await;
    for first in [cli.spawn("list"), cli.spawn("list"), cli.spawn("list")] {
        let output = first.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_eq!(add_key(&cli), 1);
    cli.ok("quiet-hours 22:00-07:00 --user ann");
    cli.ok("backup all.tar");
    assert_eq!(database.schemas_in_use().await, ["skillhost"]);
    let theirs = "SELECT name FROM public.users UNION ALL SELECT description FROM public._sqlx_migrations ORDER BY 1";
    assert_eq!(database.texts(theirs).await, ["more", "theirs", "users"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn an_installation_stays_in_public_or_in_the_schema_that_was_set_aside_for_it() {
    let database = Database::new().await;
    let cli = database.cli(&database.url);
    assert_eq!(add_key(&cli), 1);
    database.sql("DROP SCHEMA public; ALTER SCHEMA skillhost RENAME TO public").await;
    assert_eq!(add_key(&cli), 2);
    // An empty schema with the role's name comes first in the search path.
    database.sql("CREATE SCHEMA skillhost").await;
    assert_eq!(add_key(&cli), 3);
    assert_eq!(database.schemas_in_use().await, ["public"]);

    database.sql(r#"CREATE SCHEMA "Staging""#).await;
    let staging = database.cli(&format!("{}?options=-csearch_path%3D%22Staging%22", database.url));
    assert_eq!((add_key(&staging), add_key(&staging), add_key(&cli)), (1, 2, 4));
    assert_eq!(database.schemas_in_use().await, ["Staging", "public"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn a_role_with_only_data_rights_uses_a_current_database_and_is_told_of_an_older_one() {
    let database = Database::new().await;
    let (role, url) = database.role().await;
    let (owner, cli) = (database.cli(&database.url), database.cli(&url));
    owner.ok("doctor");
    refused(cli.json("list"), Internal, "USAGE");
    let grant = format!(
        "GRANT USAGE ON SCHEMA skillhost TO {role}; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA skillhost TO {role}"
    );
    database.sql(&grant).await;
    assert_eq!(add_key(&cli), 1);
    for line in ["worker --once", "prune", "backup all.tar"] {
        cli.ok(line);
    }
    database
        .sql("DELETE FROM _sqlx_migrations WHERE version = (SELECT MAX(version) FROM _sqlx_migrations)")
        .await;
    refused(cli.json("list"), Internal, "as their owner");
}

struct PgBouncer {
    process: Child,
    url: String,
    _folder: TempDir,
}

impl PgBouncer {
    /// In front of the server of `url`, with its defaults but for `settings`.
    async fn start(url: &str, settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let parts: Vec<_> = url.split(['@', '/', ':']).collect();
        write(folder.path().join("users"), format!("\"{}\" \"\"\n", parts[3]));
        // It refuses to run as root.
        let user = if rustix::process::geteuid().is_root() { "user = nobody" } else { "" };
        let config = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
            auth_type = trust\nauth_file = users\n{user}\n{settings}\n",
            parts[5]
        );
        write(folder.path().join("pgbouncer.ini"), config);
        let mut command = Command::new(server_file("pgbouncer"));
        command.arg("pgbouncer.ini").current_dir(&folder).stderr(Stdio::null());
        let bouncer = Self {
            process: command.spawn().expect("PgBouncer is installed"),
            url: url.replace(&format!(":{}/", parts[5]), &format!(":{port}/")),
            _folder: folder,
        };
        let listens = async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok();
        eventually("PgBouncer listens", listens).await;
        bouncer
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL of its own"]
async fn pgbouncer_works_with_its_defaults_and_other_settings_are_named() {
    let database = Database::new().await;
    let (role, url) = database.role().await;
    database.sql(&format!("GRANT CREATE ON DATABASE {} TO {role}", database.name())).await;
    let cli = |bouncer: &PgBouncer| database.cli(&bouncer.url).with("PGSSLMODE", "");

    let bouncer = PgBouncer::start(&url, "").await;
    assert_eq!((add_key(&cli(&bouncer)), add_key(&cli(&bouncer))), (1, 2));
    refused(cli(&bouncer).with("PGSSLMODE", "require").json("list"), Internal, "offers no TLS");
    let direct = cli(&bouncer).with("PGSSLMODE", "disable");
    refused(direct.json("list"), Internal, "ignore_startup_parameters = extra_float_digits");

    let bouncer = PgBouncer::start(&url, "ignore_startup_parameters = extra_float_digits").await;
    assert_eq!(add_key(&cli(&bouncer).with("PGSSLMODE", "disable")), 3);
    let bouncer = PgBouncer::start(&url, "pool_mode = transaction").await;
    refused(cli(&bouncer).json("list"), Internal, "pool_mode = session");
}
