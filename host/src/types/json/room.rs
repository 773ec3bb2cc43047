//! Limits on the memory that parsed JSON takes in all calls of this process together.

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::types::MIB;
use crate::types::error::{OrInternal, Result};

const ROOM: usize = 128 * MIB;

/// Guests' output. The three are apart, so that whoever holds a share of one never waits for more of it.
pub(crate) static OUTPUTS: Room = Room::new();
/// What guests pass to skills and host tools.
pub(crate) static ARGUMENTS: Room = Room::new();
/// JSON that models have written inside strings.
pub(crate) static TEXTS: Room = Room::new();

pub(crate) struct Room(Semaphore);

/// A part of a room, to keep for as long as the parsed value.
#[derive(Default)]
pub(crate) struct Share(Option<SemaphorePermit<'static>>);

impl Room {
    const fn new() -> Self {
        Self(Semaphore::const_new(ROOM))
    }

    /// Waits for its turn. What weighs more than the whole room has the room to itself.
    pub async fn take(&'static self, weight: usize) -> Result<Share> {
        let permit = self.0.acquire_many(weight.min(ROOM) as u32).await;
        Ok(Share(Some(permit.or_internal("waiting for memory")?)))
    }

    /// Makes `share` as large as `weight`, or fails with `busy`.
    pub fn grow(&'static self, share: &mut Share, weight: usize) -> Result<()> {
        ensure!(weight <= ROOM, TooLarge, "this JSON would take over {ROOM} bytes of memory");
        let held = share.0.as_ref().map_or(0, SemaphorePermit::num_permits);
        let more = self.0.try_acquire_many(weight.saturating_sub(held) as u32);
        let more = more.map_err(|_| {
            err!(Busy, "the host is reading too much JSON at once; try again shortly")
        })?;
        match &mut share.0 {
            Some(permit) => permit.merge(more),
            None => share.0 = Some(more),
        }
        Ok(())
    }
}
