//! Skills, their versions, and the signatures of those.

use jiff::Timestamp;
use semver::Version;
use serde_json::Value;
use sqlx::{FromRow, Row as _};

use crate::storage::columns::{Int, Text};
use crate::storage::database::{Database, Reader};
use crate::storage::paging;
use crate::storage::query::{Query, sound};
use crate::storage::transaction::Tx;
use crate::types::{Digest, Page, Paged, Result, Scope, SkillId, VersionState};

#[derive(FromRow)]
pub(crate) struct SkillRow {
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub owner: Scope,
    /// The reason.
    pub deprecated: Option<String>,
    /// The reason.
    pub disabled: Option<String>,
    #[sqlx(try_from = "Int")]
    pub debug_until: Option<Timestamp>,
}

#[derive(FromRow)]
pub(crate) struct VersionRow {
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    /// As it is stored, which is how [`manifest`] finds it.
    pub version: String,
    #[sqlx(try_from = "Text")]
    pub digest: Digest,
    #[sqlx(try_from = "Text")]
    pub component: Option<Digest>,
    #[sqlx(try_from = "Text")]
    pub state: VersionState,
    #[sqlx(try_from = "Int")]
    pub held: bool,
    /// As JSON.
    pub rollout: Option<String>,
    pub reason: Option<String>,
    #[sqlx(try_from = "Int")]
    pub published_at: Timestamp,
    /// The manifest or its outline. It is absent for a large manifest that must be shortened.
    pub text: Option<String>,
}

#[derive(FromRow)]
pub(crate) struct SignatureRow {
    pub skill: String,
    pub version: String,
    pub key_id: String,
}

/// How much of the versions to read. An unapproved one is a stranger's unreviewed upload, and is never read whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Depth {
    /// Every version in outline.
    Listed,
    /// The approved versions whole, and no others.
    Approved,
    /// The approved versions whole, and the others in outline.
    Served,
    /// The same, with the words that the others would be ranked by.
    Described,
}

/// The ids from one to another, both included.
#[derive(Clone)]
pub(crate) struct Range(pub(super) String, pub(super) String);

impl Range {
    pub fn one(skill: &SkillId) -> Self {
        Self(skill.to_string(), skill.to_string())
    }

    pub fn of_publisher(name: &str) -> Self {
        Self(format!("{name}/"), format!("{name}/~"))
    }

    pub fn all() -> Self {
        Self(String::new(), "~".into())
    }
}

/// All that is stored of some skills, without the rows that are damaged.
pub(crate) struct SkillRows {
    /// In order of id, with none in the place of a damaged one.
    pub skills: Vec<Option<SkillRow>>,
    pub versions: Vec<VersionRow>,
    /// The skills that lack a version which may have served.
    pub damaged: Vec<String>,
    pub signatures: Vec<SignatureRow>,
}

pub(in crate::storage) fn versions_query(Range(first, last): &Range, depth: Depth) -> Query {
    const SMALL: &str = "CASE WHEN octet_length(manifest) <= 65536 THEN manifest END";
    const APPROVED: &str = "CASE WHEN state = 'approved' THEN manifest END";
    let (text, test) = match depth {
        Depth::Listed => (format!("COALESCE(outline, {SMALL})"), ""),
        Depth::Approved => ("manifest".into(), "AND state || '' = 'approved'"),
        Depth::Served => (format!("COALESCE({APPROVED}, outline, {SMALL})"), ""),
        Depth::Described => (format!("COALESCE({APPROVED}, {SMALL})"), ""),
    };
    let query = format!(
        "SELECT skill, version, digest, component, state, held, rollout, reason, published_at, {text} AS text
        FROM versions WHERE skill >= $1 AND skill <= $2 {test}"
    );
    Query::new(query).bind(first).bind(last)
}

pub(crate) async fn load(mut from: Reader<'_>, range: &Range, depth: Depth) -> Result<SkillRows> {
    let Range(first, last) = range;
    let skills =
        sql!("SELECT * FROM skills WHERE skill >= $1 AND skill <= $2 ORDER BY skill", first, last);
    let skills: Vec<_> = skills.raw(&mut from).await?.iter().map(sound).collect();
    let (mut versions, mut damaged, mut signatures) = (Vec::new(), Vec::new(), Vec::new());
    if !skills.is_empty() {
        for row in versions_query(range, depth).raw(&mut from).await? {
            let text = |column| row.try_get::<String, _>(column).unwrap_or_default();
            match sound(&row) {
                Some(version) => versions.push(version),
                None if ["draft", "rejected"].contains(&text("state").as_str()) => {}
                None => damaged.push(text("skill")),
            }
        }
        let query = sql!(
            "SELECT skill, version, key_id FROM signatures WHERE skill >= $1 AND skill <= $2",
            first,
            last
        );
        signatures = query.sound(from).await?;
    }
    Ok(SkillRows { skills, versions, damaged, signatures })
}

#[derive(FromRow)]
struct IdRow {
    #[sqlx(try_from = "Text")]
    skill: SkillId,
}

pub(crate) async fn ids(database: &Database, page: &Page) -> Result<Paged<SkillId>> {
    let [after] = paging::key(page)?;
    let query = sql!(
        "SELECT skill FROM skills WHERE skill > $1 ORDER BY skill LIMIT $2",
        after,
        page.limit
    );
    Ok(query.page(database, page, &["skill"]).await?.map(|IdRow { skill }| skill))
}

/// Those that are `id`, a dash and six more characters.
pub(crate) async fn suffixed_ids(database: &Database, id: &SkillId) -> Result<Vec<SkillId>> {
    let query = sql!(
        "SELECT skill FROM skills WHERE skill > $1 AND skill < $2 AND LENGTH(skill) = LENGTH($1) + 6",
        format!("{id}-"),
        format!("{id}.")
    );
    Ok(query.sound(database).await?.into_iter().map(|IdRow { skill }| skill).collect())
}

/// The range that holds `ids`, which are in order.
pub(crate) fn range_of(ids: &[SkillId]) -> Option<Range> {
    Some(Range(ids.first()?.to_string(), ids.last()?.to_string()))
}

pub(crate) async fn owned_by(from: Reader<'_>, owner: &Scope) -> Result<Vec<SkillId>> {
    let rows = sql!("SELECT skill FROM skills WHERE owner = $1", owner).sound(from).await?;
    Ok(rows.into_iter().map(|IdRow { skill }| skill).collect())
}

/// Those that a user owns, in any organization.
pub(crate) async fn of_user(mut from: Reader<'_>, user: &str) -> Result<Vec<SkillId>> {
    let mut skills = Vec::new();
    for scope in super::scopes::of_user((&mut from).into(), user).await? {
        skills.extend(owned_by((&mut from).into(), &scope).await?);
    }
    Ok(skills)
}

/// A version's state as it is stored, and how many versions its skill has.
pub(crate) async fn state_and_count(
    tx: &mut Tx,
    skill: &SkillId,
    version: &Version,
) -> Result<(Option<String>, u64)> {
    let state =
        sql!("SELECT state FROM versions WHERE skill = $1 AND version = $2", skill, version)
            .value(&mut *tx)
            .await?;
    Ok((state, sql!("SELECT COUNT(*) FROM versions WHERE skill = $1", skill).count(tx).await?))
}

pub(crate) async fn is_disabled(tx: &mut Tx, skill: &SkillId) -> Result<bool> {
    sql!("SELECT 1 FROM skills WHERE skill = $1 AND disabled IS NOT NULL", skill).exists(tx).await
}

/// The whole manifest's JSON.
pub(crate) async fn manifest(
    from: Reader<'_>,
    skill: &SkillId,
    version: &str,
) -> Result<Option<String>> {
    sql!("SELECT manifest FROM versions WHERE skill = $1 AND version = $2", skill, version)
        .value(from)
        .await
}

#[derive(FromRow)]
pub(crate) struct DraftRow {
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub version: Version,
}

/// Oldest first.
pub(crate) async fn drafts(database: &Database, page: &Page) -> Result<Paged<DraftRow>> {
    let [time, skill, version] = paging::key(page)?;
    let query = sql!(
        "SELECT published_at, skill, version FROM versions WHERE state = 'draft' AND (published_at, skill, version) > ($1, $2, $3)
        ORDER BY published_at, skill, version LIMIT $4",
        paging::number(time)?, skill, version, page.limit
    );
    query.page(database, page, &["published_at", "skill", "version"]).await
}

#[derive(FromRow)]
pub(crate) struct Unapproved {
    #[sqlx(try_from = "Int")]
    pub versions: u64,
    #[sqlx(try_from = "Int")]
    pub bytes: u64,
}

/// What a publisher's drafts and rejected versions hold.
pub(crate) async fn unapproved(from: Reader<'_>, publisher: &str) -> Result<Unapproved> {
    let Range(first, last) = Range::of_publisher(publisher);
    let query = sql!(
        "SELECT COUNT(*) AS versions, CAST(COALESCE(SUM(size), 0) AS BIGINT) AS bytes FROM versions
        WHERE skill >= $1 AND skill <= $2 AND state || '' IN ('draft', 'rejected')",
        first,
        last
    );
    query.one(from).await
}

/// Those of one version, or of all.
pub(crate) async fn components(
    database: &Database,
    skill: &SkillId,
    version: Option<&Version>,
) -> Result<Vec<Digest>> {
    let query = sql!(
        "SELECT component FROM versions WHERE skill = $1 AND version = COALESCE($2, version) AND component || '' IS NOT NULL",
        skill,
        version
    );
    Ok(query.column::<String>(database).await?.iter().flat_map(|digest| digest.parse()).collect())
}

/// Whether a version that is approved, or may yet be after a first review, has this component.
pub(crate) async fn needs_component(database: &Database, component: Digest) -> Result<bool> {
    let query = sql!(
        "SELECT 1 FROM versions WHERE component = $1 AND state || '' IN ('approved', 'draft') LIMIT 1",
        component
    );
    query.exists(database).await
}

pub(crate) struct NewVersion<'a> {
    pub skill: &'a SkillId,
    /// It counts only for a skill's first version.
    pub owner: &'a Scope,
    pub version: &'a Version,
    pub digest: Digest,
    pub manifest: &'a str,
    pub outline: &'a str,
    pub component: Option<Digest>,
    /// Of all its files.
    pub size: usize,
}

/// Adds a draft.
pub(crate) async fn insert_version(tx: &mut Tx, new: &NewVersion<'_>, now: i64) -> Result<()> {
    let NewVersion { skill, owner, version, digest, manifest, outline, component, size } = new;
    tx.queue(sql!(
        "INSERT INTO skills (skill, owner) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        skill,
        owner
    ));
    // Whether a grant covers a version depends on which came first, even if the clock has gone back.
    let latest = sql!(
        "SELECT MAX(published_at) FROM versions WHERE skill = $1 UNION ALL SELECT MAX(granted_at) + 1 FROM grants WHERE skill = $1",
        skill
    );
    let published_at =
        latest.column::<Option<i64>>(&mut *tx).await?.into_iter().flatten().fold(now, i64::max);
    tx.queue(sql!(
        "INSERT INTO versions (skill, version, digest, manifest, outline, component, size, state, held, published_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, 'draft', 0, $8)",
        skill, version, digest, manifest, outline, component, size, published_at
    ));
    Ok(())
}

/// Where a version stands in review.
pub(crate) struct Standing<'a> {
    pub state: VersionState,
    pub held: bool,
    pub reason: Option<&'a str>,
}

/// It ends any rollout.
pub(crate) fn set_standing(tx: &mut Tx, skill: &SkillId, version: &Version, standing: &Standing) {
    tx.queue(sql!(
        "UPDATE versions SET state = $3, held = $4, reason = $5, rollout = NULL WHERE skill = $1 AND version = $2",
        skill,
        version,
        standing.state,
        standing.held,
        standing.reason
    ));
}

/// Says whether it is new.
pub(crate) async fn add_signature(
    tx: &mut Tx,
    skill: &SkillId,
    version: &Version,
    key_id: &str,
    signature: &[u8],
) -> Result<bool> {
    let insert = sql!(
        "INSERT INTO signatures (skill, version, key_id, signature) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        skill,
        version,
        key_id,
        signature
    );
    Ok(tx.run(insert).await? > 0)
}

/// Stores all but its owner, which never changes.
pub(crate) fn update(tx: &mut Tx, row: &SkillRow) {
    tx.queue(sql!(
        "UPDATE skills SET deprecated = $2, disabled = $3, debug_until = $4 WHERE skill = $1",
        row.skill,
        row.deprecated,
        row.disabled,
        row.debug_until
    ));
}

/// The manifests of prompt skills that 0.1.0 stored. All are upgraded together, so one stands for all.
pub(crate) async fn first_release_bundles(database: &Database) -> Result<Vec<String>> {
    const FIELD: &str = r#"%"explicit_only":%"#;
    let probe = scan!(
        "SELECT 1 FROM (SELECT manifest FROM versions WHERE component IS NULL LIMIT 1) AS one WHERE manifest NOT LIKE $1",
        FIELD
    );
    if !probe.exists(database).await? {
        return Ok(Vec::new());
    }
    scan!("SELECT manifest FROM versions WHERE component IS NULL AND manifest NOT LIKE $1", FIELD)
        .column(database)
        .await
}

pub(crate) async fn replace_manifest(
    tx: &mut Tx,
    skill: &SkillId,
    version: &Version,
    manifest: &Value,
) -> Result<()> {
    let update = sql!(
        "UPDATE versions SET manifest = $3 WHERE skill = $1 AND version = $2",
        skill,
        version,
        manifest
    );
    tx.run(update).await.map(drop)
}
