//! Whether a message is for the session that waits for an answer, or is a new one.

use super::candidates::Usable;
use super::obstacles::Refused;
use crate::sessions::{Fit, Session};

/// How many thresholds another skill must score to take a message that reads like an answer, such as "New York".
const OVER_AN_ANSWER: f32 = 2.0;

/// A session that has asked the caller something.
pub(crate) struct Waiting {
    pub session: Session,
    /// How well the message answers that.
    pub fit: Fit,
    /// Whether it asked so long ago that the user has probably moved on.
    pub is_old: bool,
}

impl Waiting {
    /// `usable` and `refused` are the ranking for the message.
    pub(super) fn takes(&self, usable: &[Usable], refused: &[Refused], threshold: f32) -> bool {
        let is_other = |id| id != &self.session.skill;
        let rival = usable
            .first()
            .filter(|best| best.hit.fits && is_other(best.id()))
            .map(|best| &best.hit);
        match self.fit {
            Fit::Plain => true,
            Fit::Foreign => false,
            Fit::Likely => rival.is_none_or(|hit| {
                hit.rule.is_none() && hit.score - hit.bonus < OVER_AN_ANSWER * threshold
            }),
            Fit::Unclear => {
                // Having been used lately is no sign that this message is for it.
                let fits_another = rival
                    .is_some_and(|hit| hit.rule.is_some() || hit.score - hit.bonus >= threshold);
                !self.is_old
                    && !fits_another
                    && !refused.iter().any(|(release, _)| is_other(&release.manifest.id))
            }
        }
    }
}
