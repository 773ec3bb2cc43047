// What goes on outside a call: tasks, approvals, sessions, schedules and jobs.

import { path, post, send } from "../api.js";
import { h } from "../dom.js";
import { json, when } from "../format.js";
import { action, badge, card, code, heading, pagedTable, quiet, reasonField, skillLink, tabs } from "../parts.js";

const problem = (error) => error && h("div.quiet", code(error.code), " ", error.message);
const sure = (warning) => ({ tone: "danger", ask: h("p", warning) });

function tasks() {
  const decide = (task, label, ruling, about, tone) =>
    action(label, ({ reason }) => post(path`/v1/tasks/${task.id}/decide`, { ruling, reason }), { tone, ask: reasonField(about) });
  const evidence = ({ contract, report }) => contract.criteria.map(({ id, text }) => {
    const observed = report.evidence.observed.filter((item) => item.criterion === id);
    return h("li", text, " ", observed.length ? observed.map((item) => code(item.artifact ?? item.run)) : badge("missing"));
  });
  return pagedTable("/v1/tasks", { status: "escalated" }, {
    Goal: (task) => [task.contract.goal, h("ul.quiet", evidence(task))],
    "Why it is escalated": (task) => task.reasons.map((reason) => h("div", reason)),
    Opened: (task) => [when(task.opened_at), h("div.quiet", task.user)],
    "#": (task) => h("div.actions",
      decide(task, "Complete", "complete", "It counts as done, although its verifier did not pass it."),
      decide(task, "Reopen", "reopen", "Its worker may try again."),
      decide(task, "Stop", "stop", "It ends for good.", "danger")),
  }, "No task waits for a decision.");
}

const approvals = () => pagedTable("/v1/approvals", {}, {
  Skill: (request) => [skillLink(request.skill), " ", quiet(request.tool)],
  User: (request) => request.user,
  Input: (request) => [h("pre", json(request.input)), quiet(request.reason)],
  Expires: (request) => when(request.expires_at),
  "#": ({ id }) => h("div.actions",
    action("Approve", () => post(path`/v1/approvals/${id}/approve`)),
    action("Deny", () => post(path`/v1/approvals/${id}/deny`), { tone: "danger" })),
}, "No call waits for approval.");

const sessions = () => pagedTable("/v1/sessions", {}, {
  Skill: (session) => [skillLink(session.skill), " ", quiet(session.version)],
  User: (session) => session.caller.user,
  Status: (session) => [badge(session.status), problem(session.failure ?? session.problem)],
  Step: (session) => code(session.step),
  Started: (session) => when(session.started_at),
  "#": ({ id, status }) => ["active", "waiting_user"].includes(status) &&
    action("Cancel", () => post(path`/v1/sessions/${id}/cancel`), sure("The session ends for good.")),
}, "There is no session.");

function trigger(schedule) {
  const kind = ["cron", "at", "event", "state", "inactive"].find((kind) => kind in schedule);
  return [kind, " ", code(schedule[kind]), " ", quiet(schedule.caller.tz)];
}

const schedules = () => pagedTable("/v1/schedules", {}, {
  Skill: (schedule) => [skillLink(schedule.skill), " ", quiet(schedule.tool)],
  User: (schedule) => schedule.caller.user,
  Trigger: trigger,
  Next: (schedule) => when(schedule.next_at),
  "#": ({ id }) => action("Cancel", () => send("DELETE", path`/v1/schedules/${id}`), sure("Its jobs are cancelled too.")),
}, "There is no schedule.");

function jobs() {
  const retry = (job, unknown_effect) => () => post(path`/v1/jobs/${job.id}/retry`, { unknown_effect });
  return pagedTable("/v1/jobs", { status: "dead" }, {
    Skill: (job) => [skillLink(job.skill), " ", quiet(job.tool)],
    User: (job) => job.user,
    Problem: (job) => problem(job.problem),
    "#": (job) => h("div.actions",
      action("Retry", retry(job, "repeat")),
      job.problem?.details.journal === "unknown_outcome" && action("Skip the effect", retry(job, "skip")),
      job.tool && action("Cancel", () => post(path`/v1/jobs/${job.id}/cancel`), sure("The job ends for good."))),
  }, "No job is dead.");
}

const LISTS = { tasks, approvals, jobs, sessions, schedules };

export async function work({ show }, backlog) {
  const waiting = { tasks: backlog.escalated_tasks, approvals: backlog.approvals, jobs: backlog.dead_jobs };
  const current = Object.hasOwn(LISTS, show) ? show : (Object.keys(waiting).find((name) => waiting[name]) ?? "sessions");
  const counted = (label, name) => (waiting[name] ? [label, h("b", waiting[name])] : label);
  const labels = {
    sessions: "Sessions",
    schedules: "Schedules",
    tasks: counted("Escalated tasks", "tasks"),
    approvals: counted("Approvals", "approvals"),
    jobs: counted("Dead jobs", "jobs"),
  };
  return [
    heading("Work", "What goes on between messages, and what waits for a person", tabs("work", "show", current, labels)),
    card(null, await LISTS[current]()),
  ];
}
