// All skills.

import { all } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, card, empty, heading, quiet, skillLink, table } from "../parts.js";

const SHOWN = 200;

const COLUMNS = {
  Skill: (skill) => skillLink(skill.id),
  Description: (skill) => h("div.brief", { title: skill.description }, skill.description),
  Kind: (skill) => quiet(skill.kind),
  Version: (skill) => skill.version ?? "–",
  Status: (skill) => badge(skill.status),
};

export async function catalog() {
  const [skills, list] = [await all("/v1/skills"), h("div")];
  function filter(words) {
    const found = skills.filter((skill) => `${skill.id} ${skill.description}`.toLowerCase().includes(words));
    const ifEmpty = skills.length ? "No skill matches." : "There is no skill yet. Publish or import one.";
    list.replaceChildren(table(COLUMNS, found.slice(0, SHOWN), ifEmpty));
    if (found.length > SHOWN) list.append(empty(`Search to see the other ${count(found.length - SHOWN)}.`));
  }
  filter("");
  const oninput = (event) => filter(event.target.value.trim().toLowerCase());
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search", oninput });
  return [heading("Catalog", `Skills: ${count(skills.length)}`, search), card(null, list)];
}
