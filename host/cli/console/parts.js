// What the pages are made of.

import { get } from "./api.js";
import { h } from "./dom.js";

const TONES = {
  good: ["published", "approved", "completed", "on", "granted", "added", "trusted"],
  warn: ["draft", "deprecated", "waiting", "waiting_user", "escalated", "refused", "held", "changed", "missing"],
  bad: ["disabled", "rejected", "withdrawn", "failed", "dead", "stopped", "off", "removed", "untrusted"],
};

export function badge(word) {
  const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "plain";
  return h(`span.badge.${tone}`, word.replaceAll("_", " "));
}

export const code = (text) => h("code", text);
export const quiet = (...text) => h("span.quiet", text);
export const empty = (text) => h("p.empty", text);
export const skillLink = (id) => h("a.name", { href: `#/skills/${id}` }, id);
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);

export const heading = (title, about, ...actions) =>
  h("header.page", h("div", h("h1", title), h("p.quiet", about)), h("div.actions", actions));

export const facts = (pairs) =>
  h("dl", Object.entries(pairs).map(([name, value]) => value != null && [h("dt", name), h("dd", value)]));

/** Links that set one parameter of the page at `place`. */
export const tabs = (place, name, current, choices, others = {}) =>
  h("nav.tabs", Object.entries(choices).map(([value, label]) => {
    const href = `#/${place}?${new URLSearchParams({ ...others, [name]: value })}`;
    return h("a", { href, "aria-current": value === current && "true" }, label);
  }));

/** `columns` maps each heading to what an item shows there. One that starts with # holds numbers. */
export function table(columns, items, ifEmpty) {
  if (!items.length) return empty(ifEmpty);
  const kind = (name) => (name.startsWith("#") ? ".number" : "");
  const names = Object.keys(columns);
  const row = (item) => h("tr", names.map((name) => h(`td${kind(name)}`, columns[name](item))));
  const head = h("tr", names.map((name) => h(`th${kind(name)}`, name.replace("#", ""))));
  return h("div.scroll", h("table", h("thead", head), h("tbody", items.map(row))));
}

/** A table of a listing, with a button for the next page. */
export async function pagedTable(url, query, columns, ifEmpty) {
  const [element, items] = [h("div"), []];
  async function extend(cursor) {
    const page = await get(url, { limit: 25, ...query, cursor });
    items.push(...page.items);
    const more = h("button.more", { onclick: () => extend(page.next).catch(complain) }, "Show more");
    element.replaceChildren(table(columns, items, ifEmpty), ...(page.next ? [more] : []));
  }
  await extend(null);
  return element;
}

export function toast(message, tone = "good") {
  const note = h(`div.${tone}`, message);
  document.getElementById("toast").replaceChildren(note);
  setTimeout(() => note.remove(), tone === "good" ? 3000 : 10000);
}

export const complain = (error) => toast(error.message, "bad");

/** Shows `place`, or the current page afresh. */
export function go(place = location.hash) {
  if (place === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = place;
}

export const field = (label, name, attributes = {}) =>
  h("label", h("span", label), h("input", { name, autocomplete: "off", ...attributes }));

export const check = (label, name, attributes = {}) =>
  h("label.check", h("input", { type: "checkbox", name, ...attributes }), label);

/** `submit` gets the fields, and the same as `FormData`. If it fails, the form says why. */
export function form(submit, ...content) {
  const problem = h("p.problem", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    const data = new FormData(event.target, event.submitter);
    problem.replaceChildren();
    try {
      await submit(Object.fromEntries(data), data);
    } catch (error) {
      problem.replaceChildren(h("span", error.message));
    }
  }
  return h("form", { onsubmit }, content, problem);
}

/** A button that changes something. With `ask`, it first opens a dialog with those contents. */
export function action(label, change, { tone = "plain", ask, then } = {}) {
  async function run(...fields) {
    await change(...fields);
    toast(`${label}: done`);
    go(then);
  }
  function open() {
    const buttons = h("div.actions",
      h("button", { type: "button", onclick: () => dialog.close() }, "Back"),
      h(`button.${tone === "danger" ? "danger" : "primary"}`, label));
    const confirm = (...fields) => run(...fields).then(() => dialog.close());
    const dialog = h("dialog", { onclose: () => dialog.remove() }, h("h2", label), form(confirm, ask, buttons));
    document.body.append(dialog);
    dialog.showModal();
  }
  return h(`button.${tone}`, { onclick: () => (ask ? open() : run({}).catch(complain)) }, label);
}

export const reasonField = (about) => [h("p", about), field("Reason", "reason")];
