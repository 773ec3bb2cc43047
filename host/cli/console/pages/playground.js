// Which skill a message would pick, and why. Nothing is run or delivered.

import { filled, post } from "../api.js";
import { h } from "../dom.js";
import { badge, card, code, facts, field, form, heading, quiet, skillLink, table } from "../parts.js";

function verdict({ primary, reason, session, modifiers, guards, suggestions, warnings, why }) {
  const links = (picks) => (picks.length ? picks.map((pick) => [skillLink(pick.skill), " "]) : null);
  const suggest = ({ skill, missing, secrets, endpoints }) =>
    h("div", skillLink(skill), " lacks ", [...missing, ...endpoints, ...secrets].map((name) => [code(name), " "]));
  return card(h("span.verdict", primary ? [skillLink(primary.skill), quiet(primary.version), badge(primary.trigger)] : "No skill is picked"),
    facts({
      Why: reason,
      Session: session,
      Modifiers: links(modifiers),
      Guards: links(guards),
      Suggested: suggestions.length ? suggestions.map(suggest) : null,
      "Why not": why,
    }),
    warnings.map((warning) => h("p.notice", warning)));
}

export function playground() {
  const result = h("div");
  async function select(query) {
    const selection = await post("/v1/select", query);
    const max = Math.max(1, ...selection.candidates.map((candidate) => candidate.score));
    const explain = (why) => h("button", { onclick: () => select({ ...query, why }) }, "Why not?");
    result.replaceChildren(verdict(selection), card("Candidates", table({
      Skill: ({ skill }) => skillLink(skill),
      Fit: ({ score }) => h("progress", { max, value: score }),
      "#Score": ({ score }) => score.toFixed(3),
      "#": ({ skill }) => (skill === selection.primary?.skill ? h("span.badge.good", "picked") : explain(skill)),
    }, selection.candidates, "This caller can use no skill.")));
  }
  return [
    heading("Playground", "See which skill a message picks, and why. Nothing runs."),
    card(null, form(({ text, why, ...caller }) => select(filled({ text, why, caller: filled(caller) })),
      h("div.row", field("Message", "text", { required: true, placeholder: "Will it rain in Oslo tomorrow?" }), h("button.primary", "Select")),
      h("div.row",
        field("User", "user", { value: "playground" }), field("Organization", "org"), field("Agent", "agent"),
        field("Group", "group"), field("Explain this skill", "why", { placeholder: "publisher/name" })))),
    result,
  ];
}
