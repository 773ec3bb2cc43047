// Signing in, and showing the page that the address names.

import { get, post, send } from "./api.js";
import { h } from "./dom.js";
import { catalog } from "./pages/catalog.js";
import { playground } from "./pages/playground.js";
import { review, reviews } from "./pages/reviews.js";
import { runs } from "./pages/runs.js";
import { skill } from "./pages/skill.js";
import { work } from "./pages/work.js";
import { card, code, complain, field, form, go, heading } from "./parts.js";

const SECTIONS = {
  runs: { label: "Runs", page: runs },
  skills: { label: "Catalog", page: catalog, detail: skill },
  reviews: { label: "Review", page: reviews, detail: review, waiting: (backlog) => backlog.drafts },
  work: { label: "Work", page: work, waiting: (it) => it.escalated_tasks + it.dead_jobs + it.approvals },
  playground: { label: "Playground", page: playground },
};

const brand = () => h("div.brand", h("img", { src: "icon.svg", alt: "" }), "skillhost");

function signIn() {
  async function submit({ key }) {
    await send("POST", "/console/sign-in", {}, { authorization: `Bearer ${key.trim()}` });
    go();
  }
  return h("main.sign-in", card(null, brand(), form(submit,
    field("Admin key", "key", { type: "password", required: true, autocomplete: "current-password" }),
    h("button.primary", "Sign in"),
    h("p.quiet", "To make one: ", code("skillhost apikey create --role admin")))));
}

function menu(current, backlog) {
  const links = Object.entries(SECTIONS).map(([name, { label, waiting }]) => {
    const count = (backlog && waiting?.(backlog)) || null;
    return h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, label, count && h("b", count));
  });
  const signOut = () => post("/console/sign-out").then(() => go(), complain);
  return h("aside", brand(), h("nav", links), h("button", { onclick: signOut }, "Sign out"));
}

async function screen() {
  const [place, search] = location.hash.slice(2).split("?");
  const [name, ...rest] = place.split("/");
  const current = Object.hasOwn(SECTIONS, name) ? name : "runs";
  const { label, page, detail } = SECTIONS[current];
  document.title = `${label} · skillhost`;
  let backlog, content;
  try {
    backlog = await get("/v1/backlog");
    const query = Object.fromEntries(new URLSearchParams(search));
    content = await (detail && rest.length ? detail(rest.slice(0, 2).join("/"), rest[2]) : page(query, backlog));
  } catch (error) {
    if (error.code === "unauthenticated") return signIn();
    content = heading("This page cannot be shown", error.message);
  }
  return h("div.shell", menu(current, backlog), h("main", content));
}

let latest = 0;

async function show() {
  const turn = ++latest;
  const element = await screen();
  if (turn === latest) document.getElementById("app").replaceChildren(element);
}

addEventListener("hashchange", show);
show();
