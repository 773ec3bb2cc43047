//! The least score that fits, which follows the best score that a message gets from a catalog by chance.

/// The catalog at which a [`Curve`] has its `full` value: this many skills, all with everyday examples.
const FULL_CATALOG: f32 = 150.0;
/// Beyond this many skills the threshold stays, as it has not been measured there.
const LARGEST_CATALOG: u32 = 400;
/// From what likeness to the background a message needs a higher score, and how steeply.
const IDLE_FROM: f32 = 0.35;
const IDLE_SLOPE: f32 = 0.32;

/// Some of the skills that similarity can find. In whole numbers, so that a removal undoes an addition exactly.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Census {
    skills: u32,
    /// Their [chattiness](super::background::chattiness) together, in thousandths.
    chattiness: u32,
}

impl Census {
    pub fn of_one(chattiness: f32) -> Self {
        Self { skills: 1, chattiness: (1000.0 * chattiness) as u32 }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { skills: self.skills + other.skills, chattiness: self.chattiness + other.chattiness }
    }

    pub fn minus(self, other: Self) -> Self {
        Self { skills: self.skills - other.skills, chattiness: self.chattiness - other.chattiness }
    }
}

/// How one kind of score's threshold depends on the catalog.
pub(super) struct Curve {
    /// The share of the setting that a full catalog gets.
    full: f32,
    /// The power of the number of skills with which it grows.
    growth: f32,
    /// What is left of it if no skill is chatty. Those score less for the right messages too.
    formal: f32,
}

pub(super) const BY_WORDS: Curve = Curve { full: 0.803, growth: 0.1, formal: 0.59 };
pub(super) const WITH_EMBEDDINGS: Curve = Curve { full: 0.853, growth: 0.12, formal: 0.43 };

impl Curve {
    /// What to multiply the setting by. One skill moves it by no more than its share of the catalog.
    pub fn factor(&self, census: Census) -> f32 {
        let chattiness = census.chattiness as f32 / 1000.0 / census.skills.max(1) as f32;
        let size = census.skills.clamp(1, LARGEST_CATALOG) as f32 / FULL_CATALOG;
        self.full * size.powf(self.growth) * (self.formal + (1.0 - self.formal) * chattiness)
    }
}

/// What to multiply the threshold by for a message of this [idleness](super::background::Embedded::idleness).
pub(super) fn idle_factor(idleness: f32) -> f32 {
    1.0 + IDLE_SLOPE * (idleness - IDLE_FROM).max(0.0)
}
