//! The transaction that every change to the catalog goes through.

use std::sync::Arc;

use serde_json::Value;

use super::actor::Actor;
use super::changes::{Change, ChangeLog};
use crate::storage::audit::AuditRow;
use crate::storage::scopes::Removal;
use crate::storage::{self, Storage, Tx};
use crate::types::{Result, Scope, SkillId};

#[derive(Clone)]
pub(crate) struct Editor {
    pub(super) storage: Storage,
    pub(super) changes: Arc<ChangeLog>,
}

/// A write that cannot commit without an audit entry.
///
/// One runs at a time across all nodes, so what it reads still holds when it commits, and the change
/// log is numbered in the order of commits. Nobody reads it before it is on disk.
pub(crate) struct Edit<'a> {
    pub tx: Tx,
    editor: &'a Editor,
    actor: &'a Actor,
    seq: u64,
    changes: Vec<Change>,
}

impl Editor {
    pub async fn edit<'a>(&'a self, actor: &'a Actor) -> Result<Edit<'a>> {
        actor.check()?;
        let mut tx = self.storage.write_synced().await?;
        let seq = storage::audit::begin_edit(&mut tx).await?;
        Ok(Edit { tx, editor: self, actor, seq, changes: Vec::new() })
    }
}

impl Edit<'_> {
    pub fn changed(mut self, change: Change) -> Self {
        self.changes.push(change);
        self
    }

    pub(super) fn note(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub(super) fn removed(mut self, id: &SkillId, removals: &[Removal]) -> Self {
        self.changes.extend(
            removals.iter().map(|removal| Change::Scope(id.clone(), removal.scope().clone())),
        );
        self
    }

    /// Commits. The change is in force in this process when this returns.
    pub async fn commit(
        mut self,
        action: &str,
        subject: impl ToString,
        scope: Option<&Scope>,
        detail: Value,
    ) -> Result<()> {
        let (happened_at, actor) = (self.editor.storage.clock.now(), self.actor.to_string());
        let (action, subject) = (action.into(), subject.to_string());
        let entry = AuditRow {
            seq: self.seq,
            happened_at,
            actor,
            action,
            subject,
            scope: scope.cloned(),
            detail,
        };
        storage::audit::insert(&mut self.tx, &entry);
        scope.iter().for_each(|scope| storage::scopes::remember(&mut self.tx, scope));
        for change in &self.changes {
            change.log(&mut self.tx).await?;
            change.wake_waiters(&mut self.tx, happened_at.as_millisecond());
        }
        self.tx.commit().await?;
        self.changes.iter().for_each(|change| self.editor.changes.apply(change));
        Ok(())
    }
}
