//! The commands, by who uses them.

mod access;
mod author;
mod call;
mod catalog;
mod data;
mod lifecycle;
mod records;
mod select;
mod views;

use std::io::Write;
use std::path::Path;

use clap::Subcommand;
use skillhost::{Error, ErrorCode, Host, Result};

use crate::Session;
use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Author(author::Command),
    #[command(flatten)]
    Catalog(catalog::Command),
    #[command(flatten)]
    Lifecycle(lifecycle::Command),
    #[command(flatten)]
    Access(access::Command),
    #[command(flatten)]
    Call(call::Command),
    #[command(flatten)]
    Select(Box<select::Command>),
    #[command(flatten)]
    Records(records::Command),
    #[command(flatten)]
    Data(data::Command),
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<Output> {
        match self {
            Self::Author(command) => command.run(session).await,
            Self::Select(command) => command.run(session).await,
            Self::Data(command) => command.run(session).await,
            Self::Catalog(command) => {
                with_operator(session, async |operator| command.run(operator).await).await
            }
            Self::Lifecycle(command) => {
                with_operator(session, async |operator| command.run(operator).await).await
            }
            Self::Records(command) => {
                with_operator(session, async |operator| command.run(operator).await).await
            }
            Self::Access(command) => {
                with_operator(session, async |operator| command.run(operator).await).await
            }
            Self::Call(command) => {
                with_host(session.builder()?.open().await?, async |host| {
                    command.run(host, &session.actor()).await
                })
                .await
            }
        }
    }
}

async fn with_operator(
    session: &Session,
    work: impl AsyncFnOnce(&skillhost::Operator) -> Result<Output>,
) -> Result<Output> {
    with_host(session.builder()?.open().await?, async |host| {
        work(&host.operator(session.actor())).await
    })
    .await
}

/// Closes the host afterwards, whatever happened, so that every run is on record.
async fn with_host(host: Host, work: impl AsyncFnOnce(&Host) -> Result<Output>) -> Result<Output> {
    let outcome = work(&host).await;
    if let Err(error) = host.close().await {
        eprintln!("warning: {error}");
    }
    outcome
}

/// Ends `work` at Ctrl-C by dropping it, which ends a call cleanly.
async fn until_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        outcome = work => outcome,
        Ok(()) = tokio::signal::ctrl_c() => Err(Error::new(ErrorCode::Cancelled, "interrupted")),
    }
}

/// Writes a file whole or not at all.
pub fn replace_file(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let folder = std::path::absolute(path)?.with_file_name("");
        std::fs::create_dir_all(&folder)?;
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut file = tempfile::Builder::new().permissions(readable).tempfile_in(folder)?;
        file.write_all(content)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| Error::file(path, error))
}
