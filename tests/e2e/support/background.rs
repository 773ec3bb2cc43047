//! Shorthands for sessions, jobs and notifications.

use skillhost::api::Worked;
use skillhost::jobs::{Job, Schedule};
use skillhost::{Filter, NewSchedule, Reply, Session, Timestamp, When, Work};

use super::*;

impl World {
    pub fn work(&self) -> Work {
        self.operator.work()
    }

    /// Has the usual probe run `steps` as a workflow for ann.
    pub async fn start(&self, steps: Value) -> Session {
        self.host.start_session(&parse(PROBE), json!({"steps": steps}), &ann()).await.unwrap()
    }

    pub async fn reply(&self, session: &Session, input: Value) -> Result<Session> {
        self.host.reply(Reply::new(&session.id, input, session.caller.clone())).await
    }

    pub async fn session(&self, session: &Session) -> Session {
        self.work().session(&session.id).await.unwrap()
    }

    pub async fn schedule(&self, when: When, caller: Caller, steps: Value) -> Result<Schedule> {
        let mut new = NewSchedule::new(parse(PROBE), when, caller);
        (new.tool, new.input) = (Some("run".into()), json!({"steps": steps}));
        self.host.schedule(new).await
    }

    /// Schedules `steps` for ann, due at once.
    pub async fn queue(&self, steps: Value) -> Schedule {
        self.schedule(When::At(Timestamp::UNIX_EPOCH), ann(), steps).await.unwrap()
    }

    pub async fn drain(&self) -> Worked {
        self.host.worker().drain().await.unwrap()
    }

    /// Newest first.
    pub async fn jobs(&self) -> Vec<Job> {
        let mut filter = Filter::default();
        filter.limit = Some(100_000);
        self.work().jobs(&filter).await.unwrap()
    }

    pub async fn last_job(&self) -> Job {
        self.jobs().await.remove(0)
    }

    /// Takes and acknowledges all that may be delivered, and returns the texts.
    pub async fn deliver(&self) -> Vec<String> {
        let mut texts = Vec::new();
        for message in self.host.take_notifications(10_000).await.unwrap() {
            self.host.acknowledge(&message.id).await.unwrap();
            texts.push(message.text);
        }
        texts
    }

    /// Runs a worker until `holds`, then drops it as a crash would, and lets its leases run out.
    pub async fn crash_worker_when(&self, holds: impl AsyncFnMut() -> bool) {
        tokio::select! {
            _ = self.host.worker().run(std::future::pending()) => unreachable!(),
            () = eventually("the point of the crash is reached", holds) => {}
        }
        eventually("the dropped call ends", async || self.host.free_slots() == 64).await;
        self.pass_time(Duration::from_secs(31));
    }
}
