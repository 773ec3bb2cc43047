//! Which organization has what a user or a conversation stored before data was keyed by organization.
//!
//! The migration gives it to the one that its owner was last seen in. Where that was unknown, the first to ask gets it.

use quick_cache::sync::Cache;
use tokio::sync::OnceCell;

use crate::store::{Store, sql};
use crate::{Caller, Result, Scope};

pub(super) struct MigratedOwners {
    store: Store,
    /// Whether there are any. An installation that began with tenants asks nothing more.
    any: OnceCell<bool>,
    known: Cache<Scope, Option<String>>,
}

impl MigratedOwners {
    pub fn new(store: Store) -> Self {
        Self { store, any: OnceCell::new(), known: Cache::new(100_000) }
    }

    /// What [`claim`](Self::claim) would return, if that takes no query.
    pub fn known(&self, owner: &Scope) -> Option<Option<String>> {
        if *self.any.get()? { self.known.get(owner) } else { Some(None) }
    }

    /// The organization that has the data of `owner`, if there was any. If none has it yet, it becomes that of `caller`.
    pub async fn claim(&self, owner: &Scope, caller: &Caller) -> Result<Option<String>> {
        let any = || async {
            sql("SELECT 1 FROM migrated_owners LIMIT 1")
                .optional(&self.store.pool)
                .await
                .map(|row| row.is_some())
        };
        if !*self.any.get_or_try_init(any).await? {
            return Ok(None);
        }
        if let Some(org) = self.known.get(owner) {
            return Ok(org);
        }
        let row = sql("SELECT org FROM migrated_owners WHERE scope = $1")
            .text(owner)
            .optional(&self.store.pool)
            .await?;
        let org = match row.map(|row| row.get::<Option<String>>("org")).transpose()? {
            Some(None) => Some(self.assign(owner, caller).await?),
            settled => settled.flatten(),
        };
        self.known.insert(owner.clone(), org.clone());
        Ok(org)
    }

    /// Whether files of `owner` that belong to no organization yet are the caller's. They may be all that is left of
    /// their owner, whom the migration then did not find.
    pub async fn claim_files(&self, owner: &Scope, caller: &Caller) -> Result<bool> {
        let org = match self.claim(owner, caller).await? {
            Some(org) => org,
            None => {
                let insert = sql(
                    "INSERT INTO migrated_owners (scope, org) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                );
                self.store.execute(insert.text(owner).bind(caller.org_id())).await?;
                self.assign(owner, caller).await?
            }
        };
        Ok(org == caller.org_id())
    }

    /// Moves the stores of `owner` to the caller's organization unless another was first, and returns the one that has them.
    async fn assign(&self, owner: &Scope, caller: &Caller) -> Result<String> {
        let mut tx = self.store.write().await?;
        let update = |statement: &'static str| sql(statement).text(owner).bind(caller.org_id());
        if update("UPDATE migrated_owners SET org = $2 WHERE scope = $1 AND org IS NULL")
            .run(&mut *tx)
            .await?
            == 1
        {
            for statement in [
                "UPDATE kv SET org = $2 WHERE skill IN (SELECT skill FROM skills) AND scope = $1 AND org = ''",
                "UPDATE kv_totals SET org = $2 WHERE skill IN (SELECT skill FROM skills) AND scope = $1 AND org = ''",
            ] {
                update(statement).run(&mut *tx).await?;
            }
        }
        let org = sql("SELECT org FROM migrated_owners WHERE scope = $1")
            .text(owner)
            .one(&mut *tx)
            .await?
            .get("org")?;
        tx.commit().await.map(|()| org)
    }
}
