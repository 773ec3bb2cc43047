// What has run: totals, charts, and the latest runs.

import { all, filled, get } from "../api.js";
import { bars, lines } from "../chart.js";
import { h } from "../dom.js";
import { count, latency, percent, when } from "../format.js";
import { badge, card, code, heading, pagedTable, quiet, skillLink, table, tabs } from "../parts.js";

const SPANS = { "1h": "Hour", "1d": "Day", "7d": "Week", "30d": "Month" };
const OUTCOMES = { "": "All", failed: "Failed", skipped: "Refused" };

const tile = (label, value, about) => h("div.card.tile", quiet(label), h("strong", value), quiet(about));

export async function runs({ since = "1d", skill, status = "" }, backlog) {
  const [{ items: intervals }, stats, latest] = await Promise.all([
    get("/v1/timeline", { since, skill }),
    all("/v1/stats", { since, skill }),
    pagedTable("/v1/runs", { since, skill, status }, {
      When: (run) => when(run.started_at),
      Skill: (run) => [skillLink(run.skill), " ", quiet(run.tool)],
      User: (run) => run.caller.user,
      Trigger: (run) => quiet(run.trigger),
      Outcome: (run) => [badge(run.status === "skipped" ? "refused" : run.status), " ", run.error_code && code(run.error_code)],
      "#Latency": (run) => latency(run.latency_us),
    }, "No run matches."),
  ]);
  const total = (name) => intervals.reduce((sum, interval) => sum + interval[name], 0);
  const ran = total("completed") + total("failed");
  const busiest = stats.filter((row) => row.version).sort((a, b) => b.runs - a.runs);
  return [
    heading("Runs", skill ? ["Of ", skillLink(skill)] : "Calls, steps and jobs on all nodes",
      tabs("runs", "since", since, SPANS, filled({ skill, status }))),
    h("div.tiles",
      tile("Runs", count(ran), `of ${new Set(busiest.map((row) => row.skill)).size} skills`),
      tile("Succeeded", percent(total("completed") / ran), `${count(total("failed"))} failed`),
      tile("Refused", count(total("refused")), "before they ran"),
      tile("Jobs due", count(backlog.due_jobs), `${count(backlog.dead_jobs)} dead`)),
    h("div.halves",
      card("Outcomes", bars(intervals, { completed: "Completed", failed: "Failed", refused: "Refused" }, count)),
      card("Latency", lines(intervals, { p50_us: "Median", p95_us: "95th percentile" }, latency))),
    card("Busiest skills", table({
      Skill: (row) => [skillLink(row.skill), " ", quiet(row.version)],
      "#Runs": (row) => count(row.runs),
      "#Users": (row) => count(row.users),
      "#Succeeded": (row) => percent(row.success_rate),
      "#Median": (row) => latency(row.p50_us),
      "#95th percentile": (row) => latency(row.p95_us),
    }, busiest.slice(0, 8), "Nothing has run in this time.")),
    card(["Latest runs", tabs("runs", "status", status, OUTCOMES, filled({ since, skill }))], latest),
  ];
}
