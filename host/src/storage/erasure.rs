//! Deleting all that a user, an organization, a skill or a version owns, as the [registry](super::registry) has it.

use semver::Version;

use super::batches::{self, Batches};
use super::columns::{Param, Value};
use super::database::Database;
use super::query::Query;
use super::registry::{OwnedBy, TABLES, Table};
use super::transaction::Tx;
use crate::types::{Result, Scope, SkillId};

const FORGOTTEN: &str = "user:(forgotten)";

/// Whose rows to delete.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// What is stored under their id. Each of their scopes and own skills is a subject of its own.
    User(&'a str),
    /// The same for an organization.
    Org(&'a str),
    Scope(&'a Scope),
    Skill(&'a SkillId),
    Version(&'a SkillId, &'a Version),
}

impl Subject<'_> {
    /// The test for its rows, and the values of that, if `table` has any.
    fn test(self, table: &Table) -> Option<(&'static str, Vec<Value>)> {
        table.owners.iter().find_map(|owner| match (self, owner) {
            (Self::User(user), OwnedBy::User) => Some(("user_id = $1", vec![user.value()])),
            (Self::Org(org), OwnedBy::Org) => Some(("org = $1 AND org <> ''", vec![org.value()])),
            (Self::Scope(scope), OwnedBy::Scope) => Some(("scope = $1", vec![scope.value()])),
            (Self::Skill(skill), OwnedBy::Skill | OwnedBy::Version) => {
                Some(("skill = $1", vec![skill.value()]))
            }
            (Self::Version(skill, version), OwnedBy::Version) => {
                Some(("skill = $1 AND version = $2", vec![skill.value(), version.value()]))
            }
            _ => None,
        })
    }

    pub(super) fn deletions(self) -> Vec<Query> {
        let of_table = |table: &Table| {
            let (test, values) = self.test(table)?;
            let deletions = table.deletions(test).into_iter();
            Some(deletions.map(move |text| Query { text: text.into(), values: values.clone() }))
        };
        TABLES.iter().filter_map(of_table).flatten().collect()
    }

    /// The statements that take a user's id out of the rows that outlive them.
    pub(super) fn redactions(self) -> Vec<Query> {
        let Self::Scope(scope) = self else { return Vec::new() };
        let columns =
            TABLES.iter().flat_map(|table| table.mentions.iter().map(|it| (table.name, it)));
        let redaction = |(table, column)| {
            let update = format!("UPDATE {table} SET {column} = $2 WHERE {column} = $1");
            Query::new(update).bind(scope).bind(FORGOTTEN)
        };
        columns.map(redaction).collect()
    }

    pub(super) fn batches(self) -> Vec<Batches> {
        let of_table = |table: &Table| {
            self.test(table).map(|(test, values)| Batches::new(table, test, values))
        };
        TABLES.iter().filter(|table| table.is_large()).filter_map(of_table).collect()
    }
}

/// Deletes what the subject has in the large tables, a little at a time, so that [`erase`] holds up nobody.
pub(crate) async fn erase_bulk(database: &Database, subject: Subject<'_>) -> Result<u64> {
    batches::delete(database, subject.batches()).await
}

/// Returns how many rows it has deleted.
pub(crate) async fn erase(tx: &mut Tx, subject: Subject<'_>) -> Result<u64> {
    let mut deleted = 0;
    for deletion in subject.deletions() {
        deleted += tx.run(deletion).await?;
    }
    subject.redactions().into_iter().for_each(|redaction| tx.queue(redaction));
    Ok(deleted)
}
