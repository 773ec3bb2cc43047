//! Reaching PostgreSQL, and finding the schema that holds this installation.

mod tls;
mod tunnel;

use std::sync::Arc;

use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Row as _};
pub(super) use tunnel::Tunnel;

use super::database::{ACQUIRE_TIMEOUT, Endpoint};
use super::fault::{self, failed};
use super::gate::Gate;
use super::schema::{HISTORY, POSTGRES};
use crate::types::{Error, OrInternal, Result};

const OWN_SCHEMA: &str = "skillhost";

pub(super) async fn endpoint(url: &str) -> Result<Endpoint> {
    let mut url = url
        .parse()
        .map_err(|error| err!(InvalidInput, "the database's URL is malformed: {error}"))?;
    let tunnel = Tunnel::open(&mut url)?.map(Arc::new);
    let pool = AnyPoolOptions::new().acquire_timeout(ACQUIRE_TIMEOUT).connect(url.as_str()).await;
    let pool = pool.map_err(cannot_connect)?;
    let setup = session_setup(&pool).await;
    pool.close().await;
    Ok(Endpoint { url: url.into(), setup: setup?, gate: Gate::default(), file: None, tunnel })
}

fn cannot_connect(error: sqlx::Error) -> Error {
    let cause = match &error {
        sqlx::Error::PoolTimedOut => "nothing answers at its host and port".into(),
        sqlx::Error::Database(error) if error.message().contains("extra_float_digits") => format!(
            "{}; in pgbouncer.ini, set `ignore_startup_parameters = extra_float_digits`",
            error.message()
        ),
        sqlx::Error::Database(error) => error.message().into(),
        error => error.to_string(),
    };
    err!(Internal, "cannot reach the database: {cause}")
}

/// What each connection must run to find the tables, if anything.
async fn session_setup(pool: &AnyPool) -> Result<Option<String>> {
    let mut connection = pool.acquire().await.map_err(failed)?;
    let schema = choose_schema(&mut connection).await?;
    create_schema(&mut connection, &schema).await?;
    if texts(
        &mut connection,
        "SELECT quote_ident(current_schema()) WHERE current_schema() IS NOT NULL",
    )
    .await?
        == [schema.as_str()]
    {
        return Ok(None);
    }
    // Behind a pooler that lends a session for one transaction, the setting would reach other programs and miss us.
    let session = "SELECT CAST(pg_backend_pid() AS TEXT)";
    let mut second = pool.acquire().await.map_err(failed)?;
    ensure!(
        texts(&mut connection, session).await? != texts(&mut second, session).await?,
        Internal,
        "{}, or give skillhost a role whose `search_path` is {schema}",
        fault::SHARED_SESSIONS
    );
    Ok(Some(format!("SET search_path TO {schema}")))
}

/// The schema that has skillhost's tables, quoted as needed. Where none has, it is the first of the search path if that
/// was set aside for the role and is empty, and otherwise [`OWN_SCHEMA`].
async fn choose_schema(connection: &mut AnyConnection) -> Result<String> {
    // Another node may be making the tables. They appear together with their history, which is therefore read last.
    let set_aside = format!(
        "SELECT quote_ident(current_schema()) WHERE current_schema() <> 'public' AND NOT EXISTS
            (SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename <> '{HISTORY}')"
    );
    let new = texts(connection, &set_aside).await?.pop().unwrap_or_else(|| OWN_SCHEMA.into());
    let readable = format!(
        "SELECT quote_ident(nspname) FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relname = '{HISTORY}' AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT')"
    );
    let path = texts(connection, "SELECT quote_ident(unnest(current_schemas(false)))").await?;
    let (public, private): (Vec<_>, Vec<_>) = path.into_iter().partition(|name| name == "public");
    let (readable, first) = (
        texts(connection, &readable).await?,
        hex::encode(POSTGRES.iter().next().map_or(&[][..], |migration| &migration.checksum[..])),
    );
    for schema in private.iter().chain([&new]).chain(&public).filter(|name| readable.contains(name))
    {
        let ours = format!(
            "SELECT description FROM {schema}.{HISTORY} WHERE checksum = decode('{first}', 'hex')"
        );
        if !texts(connection, &ours).await?.is_empty() {
            return Ok(schema.clone());
        }
    }
    Ok(new)
}

async fn create_schema(connection: &mut AnyConnection, schema: &str) -> Result<()> {
    // Even `IF NOT EXISTS` needs the right to create.
    let schemas = texts(connection, "SELECT quote_ident(nspname) FROM pg_namespace").await?;
    if schemas.iter().any(|name| name == schema) {
        return Ok(());
    }
    let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}")));
    let Err(error) = create.execute(connection).await else { return Ok(()) };
    let code = error.as_database_error().and_then(|error| error.code()).map(String::from);
    match code.as_deref() {
        // Another node was first.
        Some("23505" | "42P06") => Ok(()),
        Some("42501") => Err(err!(
            Internal,
            "the database role may not create a schema; have the database's owner run `CREATE SCHEMA {schema} AUTHORIZATION ROLE`, with that role's name"
        )),
        _ => Err(failed(error)),
    }
}

/// The first column of a query that is not prepared, and so passes any pooler.
async fn texts(connection: &mut AnyConnection, query: &str) -> Result<Vec<String>> {
    let rows = sqlx::raw_sql(AssertSqlSafe(query)).fetch_all(connection).await.map_err(failed)?;
    rows.iter().map(|row: &AnyRow| row.try_get(0).or_internal("database")).collect()
}
