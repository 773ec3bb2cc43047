//! WASI's clocks and random bytes, for a call that must be repeatable.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::StdRng;
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use crate::types::{random, time};

/// Readings that come out the same when the call is run again.
pub(crate) trait Replay: Send + Sync {
    /// Nanoseconds since the Unix epoch.
    fn now(&self) -> u64;

    /// Fit for cryptography.
    fn seed(&self) -> [u8; 32];
}

/// For an author's tests, which set the clock.
impl Replay for time::Clock {
    fn now(&self) -> u64 {
        self.now().as_nanosecond() as u64
    }

    fn seed(&self) -> [u8; 32] {
        random()
    }
}

pub(super) fn attach(builder: &mut WasiCtxBuilder, replay: &Arc<dyn Replay>) {
    let mut secure = StdRng::from_seed(replay.seed());
    let clock = || Clock { replay: replay.clone(), latest: AtomicU64::new(0) };
    builder.insecure_random_seed(rand::Rng::next_u64(&mut secure).into());
    builder.insecure_random(StdRng::from_rng(&mut secure)).secure_random(secure);
    builder.wall_clock(clock()).monotonic_clock(clock());
}

struct Clock {
    replay: Arc<dyn Replay>,
    latest: AtomicU64,
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        Duration::from_micros(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.replay.now())
    }
}

/// Wall-clock time that never goes back, since no other clock spans a restart.
impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        1000
    }

    fn now(&self) -> u64 {
        let now = self.replay.now();
        self.latest.fetch_max(now, Ordering::Relaxed).max(now)
    }
}
