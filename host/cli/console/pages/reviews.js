// The review queue, and what one version changes.

import { get, path, post, skillPath } from "../api.js";
import { h } from "../dom.js";
import { json, when } from "../format.js";
import { action, badge, card, check, code, heading, pagedTable, reasonField, skillLink, table } from "../parts.js";

export async function reviews() {
  const href = (draft) => `#/reviews/${draft.id}/${draft.version}`;
  return [
    heading("Review", "No version runs until it is approved"),
    card(null, await pagedTable("/v1/reviews", {}, {
      Skill: (draft) => h("a.name", { href: href(draft) }, draft.id),
      Version: (draft) => draft.version,
      Signature: (draft) => badge(draft.trusted ? "trusted" : "untrusted"),
      Published: (draft) => when(draft.published_at),
      "#": (draft) => h("a.button", { href: href(draft) }, "Review"),
    }, "Nothing waits for review.")),
  ];
}

function difference({ name, before, after }) {
  const kind = before == null ? "added" : after == null ? "removed" : "changed";
  const side = (tone, value) => value != null && h(`pre.${tone}`, json(value));
  return h("div.difference", h("div", badge(kind), " ", code(name)), h("div", side("minus", before), side("plus", after)));
}

function diff(text) {
  const tones = { "+": ".plus", "-": ".minus", "@": ".quiet" };
  return h("div.diff", text.trimEnd().split("\n").map((line) => h(`pre${tones[line[0]] ?? ""}`, line)));
}

export async function review(id, version) {
  const url = skillPath(id) + path`/versions/${version}`;
  const { state, against, changes, files: diffs, findings, takes } = await get(url);
  const approve = ({ reason, hold, accept }) => post(`${url}/approve`, { reason, hold: !!hold, accept_findings: !!accept });
  const ask = [
    reasonField("It may then run. It gets no permission that is not granted."),
    check("Hold it, for bindings pinned to it alone", "hold"),
    findings.some((it) => it.severity === "serious") && check("Accept its serious findings", "accept"),
  ];
  const decisions = state === "draft" && [
    action("Reject", (fields) => post(`${url}/reject`, fields), { tone: "danger", ask: reasonField("It will not run."), then: "#/reviews" }),
    action("Approve", approve, { tone: "primary", ask, then: `#/skills/${id}` }),
  ];
  const { files, ...sections } = Object.groupBy(changes, (change) => change.section);
  return [
    heading([skillLink(id), version, badge(state)], against ? `Compared with ${against}` : "All of it is new", decisions),
    findings.length > 0 && card("Findings", table({
      Severity: (it) => badge(it.severity),
      Where: (it) => code(it.line ? `${it.file}:${it.line}` : it.file),
      Reason: (it) => it.reason,
      Excerpt: (it) => code(it.excerpt),
    }, findings)),
    Object.entries(sections).map(([name, changes]) => card(name[0].toUpperCase() + name.slice(1), changes.map(difference))),
    diffs.filter((file) => file.diff).map((file) => card(file.path, diff(file.diff))),
    takes.length > 0 && card("Messages that it would take from other skills",
      table({ "Meant for": (it) => skillLink(it.skill), Message: (it) => it.text }, takes)),
    files && card("Files", files.map(difference)),
  ];
}
