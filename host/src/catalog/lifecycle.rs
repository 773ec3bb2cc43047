//! Moving versions through review, and switching skills and publishers off and on.

use jiff::Timestamp;
use semver::Version;
use serde_json::json;

use super::skill::Skill;
use super::trust::Publisher;
use super::{Actor, Catalog, Change, VersionState};
use crate::id::check_name;
use crate::store::sql;
use crate::{Result, SkillId};

/// A step in a version's life.
#[derive(Clone, Copy)]
pub(crate) enum Transition {
    Approve { hold: bool },
    Reject,
    Promote,
    Withdraw,
}

impl Transition {
    fn action(self) -> &'static str {
        match self {
            Self::Approve { .. } => "review.approve",
            Self::Reject => "review.reject",
            Self::Promote => "promote",
            Self::Withdraw => "withdraw",
        }
    }

    /// The next state and whether it is held, or what forbids the step.
    fn from(self, state: VersionState, held: bool) -> Result<(VersionState, bool), &'static str> {
        use VersionState::*;
        match (self, state) {
            (Self::Withdraw, _) => Ok((Withdrawn, false)),
            (_, Withdrawn) => Err("a withdrawal is final, so publish a new version"),
            (Self::Approve { hold }, Draft | Rejected) => Ok((Approved, hold)),
            (Self::Approve { hold }, Approved) if hold == held => Ok((Approved, held)),
            (Self::Approve { .. }, Approved) if held => Err("it is held; use `skillhost promote`"),
            (Self::Approve { .. } | Self::Reject, Approved) => {
                Err("to take it back, use `skillhost withdraw`")
            }
            (Self::Reject, Draft | Rejected) => Ok((Rejected, false)),
            (Self::Promote, Approved) => Ok((Approved, false)),
            (Self::Promote, Draft | Rejected) => Err("approve it first"),
        }
    }
}

pub(crate) fn check_reason(reason: &str) -> Result<()> {
    ensure!(
        reason.len() <= 2000 && !reason.contains('\0'),
        InvalidInput,
        "a reason is text of 2000 bytes at most"
    );
    Ok(())
}

impl Catalog {
    pub async fn transition(
        &self,
        actor: &Actor,
        id: &SkillId,
        version: &Version,
        step: Transition,
        reason: &str,
    ) -> Result<()> {
        check_reason(reason)?;
        let mut edit = self.edit(actor).await?;
        let skill = Skill::require(&mut edit.tx, actor, id).await?;
        let release = skill.release(version)?;
        let (state, held) = step.from(release.state, release.held).map_err(|why| {
            err!(IllegalTransition, "{} is {}: {why}", release.label(), release.state)
        })?;
        let kept = release.reason.as_deref().filter(|_| state == release.state);
        let update = sql(
            "UPDATE versions SET state = $3, held = $4, reason = $5 WHERE skill = $1 AND version = $2",
        );
        let given = Some(reason).filter(|reason| !reason.is_empty());
        update
            .text(id)
            .text(version)
            .text(state)
            .flag(held)
            .bind(given.or(kept))
            .run(&mut *edit.tx)
            .await?;
        let detail = json!({"version": version, "held": held, "reason": given});
        edit.changed(Change::Skill(id.clone())).commit(step.action(), id, None, detail).await
    }

    pub async fn deprecate(&self, actor: &Actor, id: &SkillId, reason: &str) -> Result<()> {
        self.update_skill(actor, id, "deprecate", reason, |skill| {
            skill.deprecated = Some(reason.into())
        })
        .await
    }

    pub async fn disable(&self, actor: &Actor, id: &SkillId, reason: &str) -> Result<()> {
        self.update_skill(actor, id, "disable", reason, |skill| {
            skill.disabled = Some(reason.into())
        })
        .await
    }

    pub async fn require_publisher_enabled(&self, publisher: &str) -> Result<()> {
        let disabled =
            Publisher::load(&mut *self.connection().await?, publisher).await?.disabled.is_some();
        ensure!(
            !disabled,
            IllegalTransition,
            "all of {publisher} is disabled; run `skillhost enable {publisher}` first"
        );
        Ok(())
    }

    pub async fn enable(&self, actor: &Actor, id: &SkillId) -> Result<()> {
        self.require_publisher_enabled(id.publisher()).await?;
        self.update_skill(actor, id, "enable", "", |skill| skill.disabled = None).await
    }

    pub async fn undeprecate(&self, actor: &Actor, id: &SkillId) -> Result<()> {
        self.update_skill(actor, id, "undeprecate", "", |skill| skill.deprecated = None).await
    }

    pub async fn set_debug(
        &self,
        actor: &Actor,
        id: &SkillId,
        until: Option<Timestamp>,
    ) -> Result<()> {
        let (action, note) = until.map_or(("debug.off", String::new()), |until| {
            ("debug.on", format!("until {until:.0}"))
        });
        self.update_skill(actor, id, action, &note, |skill| skill.debug_until = until).await
    }

    async fn update_skill(
        &self,
        actor: &Actor,
        id: &SkillId,
        action: &str,
        reason: &str,
        change: impl FnOnce(&mut Skill),
    ) -> Result<()> {
        check_reason(reason)?;
        let mut edit = self.edit(actor).await?;
        let mut skill = Skill::require(&mut edit.tx, actor, id).await?;
        change(&mut skill);
        let update = sql(
            "UPDATE skills SET deprecated = $2, disabled = $3, debug_until = $4 WHERE skill = $1",
        )
        .text(id);
        update
            .bind(skill.deprecated)
            .bind(skill.disabled)
            .bind(skill.debug_until.map(Timestamp::as_millisecond))
            .run(&mut *edit.tx)
            .await?;
        edit.changed(Change::Skill(id.clone()))
            .commit(action, id, None, json!({"reason": reason}))
            .await
    }

    /// Disables a publisher for a reason, or enables it.
    pub async fn switch_publisher(
        &self,
        actor: &Actor,
        name: &str,
        disabled: Option<&str>,
    ) -> Result<()> {
        check_name(name)?;
        check_reason(disabled.unwrap_or_default())?;
        let mut edit = self.edit(actor).await?;
        ensure!(
            Publisher::load(&mut edit.tx, name).await?.is_known(),
            NotFound,
            "there is no publisher {name}"
        );
        sql("DELETE FROM disabled_publishers WHERE publisher = $1")
            .bind(name)
            .run(&mut *edit.tx)
            .await?;
        if let Some(reason) = disabled {
            sql("INSERT INTO disabled_publishers (publisher, reason) VALUES ($1, $2)")
                .bind(name)
                .bind(reason)
                .run(&mut *edit.tx)
                .await?;
        }
        let action = if disabled.is_some() { "disable" } else { "enable" };
        edit.changed(Change::Publisher(name.into()))
            .commit(action, name, None, json!({"reason": disabled}))
            .await
    }
}
