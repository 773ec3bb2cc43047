//! Playing the steps of one case.

use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use skillhost::capability::Artifact;
use skillhost::input::parse_duration;
use skillhost::llm::Message;
use skillhost::{
    Attachment, Call, Caller, Error, Filter, JobStatus, Model, NewSession, Reply, Result, Session,
};

use super::Trial;
use super::cases::Step;
use super::fixtures::Requests;
use super::matching::difference;

const MAX_REPLY_TOKENS: u64 = 1000;

pub(super) struct StepRunner<'a> {
    pub trial: &'a Trial,
    pub caller: Caller,
    pub requests: Requests,
    /// The real one, for a prompt skill's messages.
    pub model: Option<&'a Model>,
    pub session: Option<Session>,
    pub chat: Vec<Message>,
}

impl StepRunner<'_> {
    /// Says what is wrong, unless the step goes as expected.
    pub async fn step(&mut self, step: &Step) -> Result<Option<String>> {
        let mut caller = self.caller.clone();
        caller.user = step.user.clone().or(caller.user);
        let (mut seen, mut expected, mut backtrace) = (json!({}), json!(step.expect), Vec::new());
        let artifacts = self.act(step, &caller, &mut seen).await.unwrap_or_else(|error| {
            seen["error"] = error.own_code().into();
            (seen["message"], seen["log"]) =
                (error.message().into(), json!(error.details().get("log")));
            backtrace =
                serde_json::from_value::<Vec<String>>(json!(error.details().get("backtrace")))
                    .unwrap_or_default();
            Vec::new()
        });
        self.trial.observe(&caller, &artifacts, &mut seen).await?;
        seen["requests"] = std::mem::take(&mut *self.requests.lock()).into();
        let reply = seen["reply"].as_str().unwrap_or_default().to_lowercase();
        for (name, wanted) in [("mentions", true), ("avoids", false)] {
            let holds = |words: &&Value| {
                words.as_str().is_some_and(|words| reply.contains(&words.to_lowercase()) == wanted)
            };
            seen[name] =
                expected[name].as_array().into_iter().flatten().filter(holds).cloned().collect();
        }
        if expected.get("error").is_none()
            && (step.expect.is_empty() || seen.get("error").is_some())
        {
            expected = json!({"error": null, "message": null});
        }
        let Some(mut report) = difference(&expected, &seen) else { return Ok(None) };
        for name in ["reply", "log"] {
            report.extend(
                seen[name]
                    .as_str()
                    .unwrap_or_default()
                    .lines()
                    .map(|line| format!("{name}: {line}\n")),
            );
        }
        report.extend(backtrace.iter().map(|frame| format!("at {frame}\n")));
        Ok(Some(report))
    }

    async fn act(
        &mut self,
        step: &Step,
        caller: &Caller,
        seen: &mut Value,
    ) -> Result<Vec<Artifact>> {
        let (trial, input) = (self.trial, json!(step.input));
        if let Some(text) = &step.message {
            seen["reply"] = self.converse(text, caller).await?.into();
        } else if let Some(input) = &step.start {
            let mut new = NewSession::new(
                trial.skill.manifest.id.clone(),
                json!(input),
                trial.in_scene(caller.clone()),
            );
            new.files = self.upload(step, &new.caller).await?;
            return self.progress(trial.hurry(trial.host.start(new).await?).await?, seen);
        } else if let Some(answer) = &step.reply {
            let session = self
                .session
                .as_ref()
                .ok_or_else(|| err!(InvalidInput, "a `reply` needs a `start` before it"))?;
            let mut reply = Reply::new(&session.id, answer.clone(), session.caller.clone());
            reply.files = self.upload(step, &reply.caller).await?;
            return self.progress(trial.hurry(trial.host.reply(reply).await?).await?, seen);
        } else if let Some(span) = &step.wait {
            self.work().await?;
            trial.ahead.fetch_add(parse_duration(span)?.as_millis() as i64, Relaxed);
            self.work().await?;
        } else if let Some(name) = &step.event {
            trial.host.emit(name, input, caller).await?;
            self.work().await?;
        } else {
            let mut call = Call::new(trial.skill.manifest.id.clone(), input, caller.clone());
            (call.tool, call.log) = (step.tool.clone(), true);
            call.attachments = attachments(step)?;
            let result = trial.call(call).await?;
            (seen["output"], seen["log"]) = (result.output, result.log.into());
            return Ok(result.artifacts);
        }
        Ok(Vec::new())
    }

    async fn upload(&self, step: &Step, caller: &Caller) -> Result<Vec<String>> {
        let mut handles = Vec::new();
        for file in attachments(step)? {
            handles.push(self.trial.host.upload(&file, caller).await?.handle);
        }
        Ok(handles)
    }

    fn progress(&mut self, session: Session, seen: &mut Value) -> Result<Vec<Artifact>> {
        let session = self.session.insert(session);
        (seen["status"], seen["output"]) = (json!(session.status), json!(session.output));
        if let Some(question) = &session.ask {
            (seen["ask"], seen["choices"]) = (json!(question.text), json!(question.choices));
        }
        session
            .failure
            .clone()
            .or(session.problem.clone())
            .map_or(Ok(session.artifacts.clone()), Err)
    }

    /// Runs the jobs that are due, and fails with the problem of one that does not succeed.
    async fn work(&self) -> Result<()> {
        let host = &self.trial.host;

        if host.worker().drain().await?.unfinished == 0 {
            return Ok(());
        }
        let jobs = host.operator("author").work().jobs(&Filter::<JobStatus>::default()).await?;
        jobs.into_iter().find_map(|job| job.problem).map_or(Ok(()), Err)
    }

    async fn converse(&mut self, text: &str, caller: &Caller) -> Result<String> {
        let model =
            self.model.ok_or_else(|| Error::failure("model_failed", "there is no model", false))?;
        if self.chat.is_empty() {
            let instructions = self
                .trial
                .host
                .load(&self.trial.skill.manifest.id, None, &self.trial.in_scene(caller.clone()))
                .await?;
            self.chat.push(Message::new("system", instructions.content));
        }
        self.chat.push(Message::new("user", text));
        let reply = model.reply(&self.chat, MAX_REPLY_TOKENS).await?;
        self.chat.push(Message::new("assistant", &reply));
        Ok(reply)
    }
}

fn attachments(step: &Step) -> Result<Vec<Attachment>> {
    let attach = |(name, content): (&String, &String)| {
        let media_type = mime_guess::from_path(name).first_raw().unwrap_or("text/plain");
        Attachment::new(name, media_type, content.as_bytes())
    };
    step.attachments.iter().map(attach).collect()
}
