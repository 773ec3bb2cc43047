//! Embeddings of skills and of the selector's background, by the digest of the texts that they were made from.

use std::collections::HashMap;

use sqlx::FromRow;

use crate::storage::columns::Text;
use crate::storage::database::Database;
use crate::types::{Digest, Result, SkillId};

#[derive(FromRow)]
struct VectorRow {
    #[sqlx(try_from = "Text")]
    texts: Digest,
    /// Little-endian 32-bit floats.
    vector: Vec<u8>,
}

impl VectorRow {
    fn floats(&self) -> Vec<f32> {
        self.vector.as_chunks().0.iter().map(|x| f32::from_le_bytes(*x)).collect()
    }
}

fn bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|x| x.to_le_bytes()).collect()
}

/// Those of one skill, or of all.
pub(crate) async fn load(
    database: &Database,
    model: &str,
    skill: Option<&SkillId>,
) -> Result<HashMap<Digest, Vec<f32>>> {
    let query = match skill {
        Some(skill) => sql!("SELECT * FROM vectors WHERE model = $1 AND skill = $2", model, skill),
        None => sql!("SELECT * FROM vectors WHERE model = $1", model),
    };
    let floats = |row: VectorRow| (row.texts, row.floats());
    Ok(query.sound(database).await?.into_iter().map(floats).collect())
}

pub(crate) async fn insert(
    database: &Database,
    model: &str,
    skill: &SkillId,
    texts: Digest,
    vector: &[f32],
) -> Result<()> {
    let mut tx = database.write().await?;
    tx.queue(sql!(
        "INSERT INTO vectors (model, skill, texts, vector) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        model, skill, texts, bytes(vector)
    ));
    // One that a crash loses is worked out again.
    tx.commit_unsynced().await
}

/// The vectors of all its messages, one after another.
pub(crate) async fn background(
    database: &Database,
    model: &str,
    texts: Digest,
) -> Result<Option<Vec<f32>>> {
    let query =
        sql!("SELECT * FROM background_vectors WHERE model = $1 AND texts = $2", model, texts);
    Ok(query.sound(database).await?.first().map(VectorRow::floats))
}

pub(crate) async fn insert_background(
    database: &Database,
    model: &str,
    texts: Digest,
    vectors: &[f32],
) -> Result<()> {
    let mut tx = database.write().await?;
    tx.queue(sql!(
        "INSERT INTO background_vectors (model, texts, vector) VALUES ($1, $2, $3)
        ON CONFLICT (model, texts) DO UPDATE SET vector = $3",
        model,
        texts,
        bytes(vectors)
    ));
    tx.commit_unsynced().await
}
