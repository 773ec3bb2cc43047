//! Which thread a guest runs on.
//!
//! A call starts on its caller's task, since handing it over costs more than a short call does. Once
//! it proves to be long it moves to the slow lane: low-priority threads that the host owns, where it
//! cannot hold up the embedder's runtime, and where skills take turns.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use tokio::runtime::{Handle, Runtime};
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::meter::Meter;
use crate::types::{MIB, OrInternal, Result};

/// A guest gives up its thread each time it has spent this much fuel,
pub(super) const YIELD_FUEL: u64 = 100_000;
/// and at the first host call after it has held the thread this long.
pub(super) const MAX_SLICE: Duration = Duration::from_millis(1);
/// A turn in the slow lane, and the most that a call computes on its caller's task.
const QUANTUM: Duration = Duration::from_millis(2);
/// How many well-behaved calls it takes for a program to start on the caller's task again.
const PROBATION: u32 = 64;

type Running<R> = Pin<Box<dyn Future<Output = Result<R>> + Send>>;

pub(super) fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Only Linux gives each thread its own priority.
pub(super) fn lower_priority() {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}

/// What is remembered of one program across its calls.
pub(crate) struct Behavior {
    /// Above zero, calls start in the slow lane. One huge `memory.fill`, or a write to every page,
    /// holds a thread for long with no yield in between.
    probation: AtomicU32,
    /// So that a skill with many calls has no more of them in the run queue than there are threads.
    turns: Semaphore,
}

impl Default for Behavior {
    fn default() -> Self {
        Self { probation: AtomicU32::new(0), turns: Semaphore::new(cores()) }
    }
}

impl Behavior {
    /// Gives the guest the thread until its next yield, and returns how long it kept it.
    fn poll<R>(
        &self,
        guest: &mut Running<R>,
        meter: &Meter,
        cx: &mut Context,
    ) -> (Poll<Result<R>>, Duration) {
        meter.begin_slice();
        let poll = guest.as_mut().poll(cx);
        let slice = meter.slice();
        // With little fuel and little memory, a long slice was the operating system's doing.
        if slice > QUANTUM
            && (meter.fuel_used() >= YIELD_FUEL || meter.memory_used() > 4 * MIB as u64)
        {
            self.probation.store(PROBATION, Ordering::Relaxed);
        }
        (poll, slice)
    }

    fn serve_probation(&self) -> bool {
        self.probation
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
            .is_ok()
    }
}

/// Its threads start when first needed.
#[derive(Default)]
pub(super) struct SlowLane(OnceLock<std::io::Result<Runtime>>);

impl SlowLane {
    pub async fn drive<R: Send + 'static>(
        &self,
        mut guest: Running<R>,
        behavior: &Arc<Behavior>,
        meter: &Arc<Meter>,
    ) -> Result<R> {
        if !behavior.serve_probation() {
            let mut busy = Duration::ZERO;
            let while_short = std::future::poll_fn(|cx| {
                let (poll, slice) = behavior.poll(&mut guest, meter, cx);
                busy += slice;
                let long = busy > QUANTUM || meter.fuel_used() >= YIELD_FUEL;
                if poll.is_pending() && long { Poll::Ready(None) } else { poll.map(Some) }
            });
            if let Some(result) = while_short.await {
                return result;
            }
        }
        let runtime = self.0.get_or_init(|| {
            tokio::runtime::Builder::new_multi_thread()
                .worker_threads(cores())
                .thread_name("skillhost-slow")
                .on_thread_start(lower_priority)
                .enable_time()
                .event_interval(1)
                .global_queue_interval(1)
                .build()
        });
        let runtime = runtime.as_ref().or_internal("starting the slow lane")?;
        spawn(runtime.handle(), take_turns(guest, behavior.clone(), meter.clone())).await
    }
}

impl Drop for SlowLane {
    fn drop(&mut self) {
        // Plain dropping would block, which is an error inside the embedder's runtime.
        if let Some(Ok(runtime)) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

async fn take_turns<R>(
    mut guest: Running<R>,
    behavior: Arc<Behavior>,
    meter: Arc<Meter>,
) -> Result<R> {
    let runnable = Arc::new(Runnable::default());
    let waker = Waker::from(runnable.clone());
    loop {
        let turn = behavior.turns.acquire().await;
        let end = (Instant::now() + QUANTUM).min(meter.deadline());
        if meter.time_left().is_zero() {
            return Err(meter.timed_out());
        }
        // A fuel yield wakes the guest at once; a wait for the host does not.
        while {
            runnable.woken.store(false, Ordering::Release);
            if let (Poll::Ready(result), _) =
                behavior.poll(&mut guest, &meter, &mut Context::from_waker(&waker))
            {
                return result;
            }
            runnable.woken.load(Ordering::Acquire) && Instant::now() < end
        } {}
        tokio::task::yield_now().await;
        drop(turn);
        while !runnable.woken.load(Ordering::Acquire) {
            runnable.notify.notified().await;
        }
    }
}

#[derive(Default)]
struct Runnable {
    woken: AtomicBool,
    notify: Notify,
}

impl Wake for Runnable {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.notify.notify_one();
    }
}

/// Runs `work` as a task that ends when the result is dropped.
pub(crate) fn spawn<R: Send + 'static, W: Future<Output = Result<R>> + Send + 'static>(
    runtime: &Handle,
    work: W,
) -> impl Future<Output = Result<R>> + use<R, W> {
    let task = AbortOnDropHandle::new(runtime.spawn(crate::types::trace::carried(work)));
    async move { task.await.or_internal("a task of the host failed")? }
}
