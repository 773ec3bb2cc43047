//! Every table, statement and transaction, written once for SQLite and PostgreSQL; and the home folder.
//!
//! [`tables`] has a file for each group of tables, whose functions take and return typed rows. Nothing outside
//! this module can make a statement. [`registry`] says who owns each table's rows and when they expire.

#[macro_use]
mod query;

mod batches;
mod clock;
mod columns;
mod database;
mod dump;
pub(crate) mod erasure;
mod fault;
mod gate;
mod home;
pub(crate) mod orgs;
mod paging;
#[cfg(test)]
mod plans;
#[cfg(feature = "postgres")]
mod postgres;
mod registry;
pub(crate) mod reseal;
pub(crate) mod retention;
mod schema;
mod sqlite_writer;
mod tables;
mod transaction;
mod upgrade;
mod vault;
pub(crate) mod work;
mod writers;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

pub(crate) use database::{Database, Reader};
pub(crate) use dump::{dump, load};
pub(crate) use fault::{damaged_catalog, too_slow};
pub(crate) use gate::Epoch;
pub(crate) use home::{Home, create_private, private_folder};
pub(crate) use tables::*;
pub(crate) use transaction::Tx;
pub(crate) use vault::Vault;

use crate::types::Result;
use crate::types::time::Clock;

/// An open installation: its database, the key that its records are encrypted with, and the clock that they go by.
#[derive(Clone)]
pub(crate) struct Storage {
    database: Database,
    pub vault: Arc<Vault>,
    pub clock: Clock,
}

impl Storage {
    /// Connects, and brings the tables and their rows up to date. With no `clock`, it goes by the database's.
    pub async fn open(
        home: &Home,
        url: Option<&str>,
        key_file: Option<&Path>,
        clock: Option<Clock>,
    ) -> Result<Self> {
        let database = Database::connect(home, url).await?;
        database.migrate(home, database.newest_schema()).await?;
        let vault = Arc::new(Vault::open(home, &database, key_file).await?);
        let clock = match clock {
            Some(clock) => clock,
            None => database.follow_clock().await?,
        };
        let storage = Self { database, vault, clock };
        upgrade::assign_tenants(&storage).await?;
        Ok(storage)
    }
}

impl Deref for Storage {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}
