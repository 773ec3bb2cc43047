//! The files of each version. Their content is stored once for each digest.

use semver::Version;
use sqlx::FromRow;

use crate::storage::columns::{Int, Text};
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Digest, Result, SkillId};

pub(crate) async fn insert(
    tx: &mut Tx,
    skill: &SkillId,
    version: &Version,
    path: &str,
    content: &[u8],
) -> Result<Digest> {
    let digest = Digest::of(content);
    tx.queue(sql!(
        "INSERT INTO blobs (digest, content) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        digest,
        content
    ));
    let insert = sql!(
        "INSERT INTO version_files (skill, version, path, digest) VALUES ($1, $2, $3, $4)",
        skill,
        version,
        path,
        digest
    );
    tx.run(insert).await.map(|_| digest)
}

#[derive(FromRow)]
pub(crate) struct FileRow {
    pub path: String,
    #[sqlx(try_from = "Text")]
    pub digest: Digest,
    #[sqlx(try_from = "Int")]
    pub size: u64,
}

pub(crate) async fn list(
    database: &Database,
    skill: &SkillId,
    version: &Version,
) -> Result<Vec<FileRow>> {
    let query = sql!(
        "SELECT path, digest, CAST(LENGTH(content) AS BIGINT) AS size FROM version_files JOIN blobs USING (digest) WHERE skill = $1 AND version = $2",
        skill,
        version
    );
    query.all(database).await
}

#[derive(FromRow)]
struct BlobRow {
    #[sqlx(try_from = "Text")]
    digest: Digest,
    content: Vec<u8>,
}

impl BlobRow {
    fn checked(self) -> Result<Vec<u8>> {
        let Self { digest, content } = self;
        ensure!(
            Digest::of(&content) == digest,
            Internal,
            "the database is damaged: a stored file no longer matches {digest}"
        );
        Ok(content)
    }
}

pub(crate) async fn read(
    database: &Database,
    skill: &SkillId,
    version: &Version,
    path: &str,
) -> Result<Option<Vec<u8>>> {
    let query = sql!(
        "SELECT digest, content FROM version_files JOIN blobs USING (digest) WHERE skill = $1 AND version = $2 AND path = $3",
        skill,
        version,
        path
    );
    query.optional(database).await?.map(BlobRow::checked).transpose()
}

pub(crate) async fn blob(database: &Database, digest: Digest) -> Result<Vec<u8>> {
    sql!("SELECT digest, content FROM blobs WHERE digest = $1", digest)
        .one::<BlobRow>(database)
        .await?
        .checked()
}

#[derive(FromRow)]
pub(crate) struct NamedFile {
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub version: Version,
    pub content: Vec<u8>,
}

/// The file at `path` of each approved version that has one.
pub(crate) async fn all_named(database: &Database, path: &str) -> Result<Vec<NamedFile>> {
    let query = sql!(
        "SELECT versions.skill, versions.version, content FROM versions
        CROSS JOIN version_files CROSS JOIN blobs
        WHERE state = 'approved' AND version_files.skill = versions.skill AND version_files.version = versions.version
            AND path = $1 AND blobs.digest = version_files.digest",
        path
    );
    query.all(database).await
}
