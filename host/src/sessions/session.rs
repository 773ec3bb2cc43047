//! A session as it is stored, and as others see it.

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::question::Question;
use crate::capability::{Artifact, ProgressListener};
use crate::tasks::Evidence;
use crate::types::{Caller, Error, SkillId};

/// Where a session stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionStatus {
    /// It is running, asleep, or will be retried.
    Active,
    /// For the answer to its question, or for the approval, consent or decision that its problem names.
    WaitingUser,
    /// It has its output.
    Completed,
    /// A person ended it.
    Cancelled,
    /// A step failed, it passed a limit, or it expired.
    Failed,
}

display_as_serialized!(SessionStatus);

impl SessionStatus {
    /// Whether nothing more will happen.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Active | Self::WaitingUser)
    }
}

/// One run of a workflow, across turns.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Session {
    /// Its id.
    pub id: String,
    /// The skill.
    pub skill: SkillId,
    /// The version that it started on, and stays on.
    #[schemars(with = "String")]
    pub version: Version,
    /// Who started it, and alone can reply.
    pub caller: Caller,
    /// Where it stands.
    pub status: SessionStatus,
    /// The step that runs next, or the last one.
    pub step: String,
    /// How many steps are done.
    pub steps: u32,
    /// What it waits for an answer to.
    pub ask: Option<Question>,
    /// Its result, once it is completed.
    pub output: Option<Value>,
    /// The latest file of each name that its steps have made.
    pub artifacts: Vec<Artifact>,
    /// Why it failed.
    pub failure: Option<Error>,
    /// Why it does not go on just now.
    pub problem: Option<Error>,
    /// When a worker goes on with it.
    #[schemars(with = "Option<String>")]
    pub wakes_at: Option<Timestamp>,
    /// Its task, if the workflow has a contract.
    pub task: Option<String>,
    /// When it started.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// When it fails, unless it has ended.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// A request to start a workflow.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewSession {
    /// The skill.
    pub skill: SkillId,
    /// A JSON object.
    pub input: Value,
    /// For whom.
    pub caller: Caller,
    /// The handles of files, which are the first step's attachments.
    pub files: Vec<String>,
    /// Gets what its steps report, until it first waits.
    pub progress: Option<ProgressListener>,
    /// Makes a repeat start nothing, and return the first one's session as it stands.
    pub idempotency_key: Option<String>,
}

impl NewSession {
    /// Set the other fields as needed.
    pub fn new(skill: SkillId, input: Value, caller: Caller) -> Self {
        Self { skill, input, caller, files: Vec::new(), progress: None, idempotency_key: None }
    }
}

/// An answer to a session's question.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reply {
    /// The session.
    pub session: String,
    /// The answer: what the user typed, or any JSON value.
    pub input: Value,
    /// Who sent it.
    pub caller: Caller,
    /// The handles of files. Only a question that asks for a file gets them.
    pub files: Vec<String>,
    /// Gets what the steps report, until the session waits again.
    pub progress: Option<ProgressListener>,
    /// When they did, if not just now. It cannot answer a question that was asked later.
    pub sent_at: Option<Timestamp>,
    /// The message's own id, so that a second delivery of it answers no second question.
    pub idempotency_key: Option<String>,
}

impl Reply {
    /// One that is sent just now.
    pub fn new(session: impl Into<String>, input: Value, caller: Caller) -> Self {
        Self {
            session: session.into(),
            input,
            caller,
            files: Vec::new(),
            progress: None,
            sent_at: None,
            idempotency_key: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    pub session: Session,
    pub state: Value,
    pub pending: Pending,
    /// The question that the pending step has the answer to. It stands if the step turns that down.
    pub answered: Option<Question>,
    /// That of the request which runs the session just now.
    #[serde(skip)]
    pub listener: Option<ProgressListener>,
}

/// What happens next.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Pending {
    /// The session's step runs with this event.
    Step(Value),
    Answer {
        asked_at: Timestamp,
    },
    Claim(PendingClaim),
    Nothing,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PendingClaim {
    pub output: Value,
    pub evidence: Vec<Evidence>,
    pub if_rejected: Option<String>,
    /// The task's, before this claim: more means that its verdict is in.
    pub rejections: u32,
}

impl Pending {
    pub fn has_job(&self) -> bool {
        matches!(self, Self::Step(_) | Self::Claim(_))
    }
}

impl Progress {
    pub fn end(&mut self, status: SessionStatus, failure: Option<Error>) {
        let session = &mut self.session;
        (session.status, session.failure, session.ask, session.problem, session.wakes_at) =
            (status, failure, None, None, None);
        (self.state, self.pending, self.answered) = (Value::Null, Pending::Nothing, None);
    }
}
