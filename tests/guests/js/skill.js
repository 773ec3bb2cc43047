// Uses all of the helper module, and `fetch`.

import * as host from "./skillhost.js";

const tool = (name, run) => host.tool(name, { description: "For a test." }, run);

async function send({ url, size = 0 }) {
  const response = await fetch(url, { method: "POST", body: JSON.stringify({ text: "x".repeat(size) }) });
  return response.json();
}

tool("data", () => {
  const [store, { files }] = [host.store(), host];
  store.set("a/1", { é: [1] });
  files.write("copy", new Uint8Array([...host.attachments()[0].content, ...files.read("old")]));
  return [
    ...[store.get("old"), store.increment("a/2", 2), store.compareAndSwap("a/2", 2, 3), store.keys("a/")],
    ...[store.delete("old"), store.get("old"), host.store("shared").get("all"), files.remove("old"), files.entries()[0].size],
  ];
});

host.tool("batches", { description: "For a test.", hidden: true }, () => {
  const store = host.store().migrate((old) => old.set("moved", old.get("old")));
  const keys = Array.from({ length: 1200 }, (_, n) => `row/${`${n}`.padStart(4, "0")}`);
  store.setMany(keys.map((key, n) => [key, n]));
  store.deleteMany(keys.slice(1, -1));
  try {
    store.transaction(async (view) => view.set("lost", 1));
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
  }
  const total = store.transaction((view) => view.increment("row/1199"));
  return [store.scan("row/"), store.getMany(["row/0000", "lost"]), total, host.endpoint("wiki")];
});

const shouted = {
  "~standard": {
    jsonSchema: { input: () => ({ type: "object", properties: { word: { type: "string", pattern: "^(?!no)" } } }) },
    validate: async ({ word }) =>
      word === "no" ? { issues: [{ message: "not that", path: [{ key: "word" }] }] } : { value: word.toUpperCase() },
  },
};

host.tool("typed", { description: "For a test.", input: shouted }, (word) => word);

tool("realm", () => {
  host.progress("Half", 50.2);
  const [all, isBytes] = [host.attachments(), (it) => it instanceof Uint8Array && it.buffer instanceof ArrayBuffer];
  return all instanceof Array && isBytes(all[0].content) && isBytes(host.files.read("old"));
});

tool("rows", () => {
  const [names, ...rows] = new TextDecoder().decode(host.attachments()[0].content).trim().split("\n").map((line) => line.split(","));
  return rows.map((cells) => Object.fromEntries(names.map((name, n) => [name, cells[n]]))).length;
});

tool("others", () => {
  host.putArtifact("out.txt", "text/plain", host.complete([["user", "Hi"]], 10));
  const { words } = host.callSkill("examples/text-stats", "stats", { text: "a b" });
  return [words, host.callHost("mail", { to: "ann" }), host.context().config.n, new Date().getUTCFullYear()];
});

tool("send", send);

tool("many", async ({ url, count }) => (await Promise.all(Array.from({ length: count }, () => send({ url })))).length);

tool("later", () => {
  host.schedule("one", { cron: "@daily" }, "ring", { text: "Ring" });
  host.schedule("two", { cron: "@daily" }, "ring", { text: "No" });
  return [host.cancelSchedule("two"), host.schedules()];
});

tool("ring", ({ text }) => host.notify(text, "ring"));

tool("dice", () => {
  const [store, number] = [host.store(), Math.random()];
  const differs = store.get("last") !== number;
  store.set("last", number);
  return differs;
});

tool("crash", function crash() {
  console.log("about to");
  throw new Error("on purpose");
});

host.workflow({}, {
  start(state, input) {
    Object.assign(state, input);
    return host.goto("nap");
  },
  nap: () => host.sleep(86_400_000, "end"),
  async end({ url, then }) {
    const answer = await send({ url });
    if (then) await send({ url: then });
    return host.done(answer);
  },
});
