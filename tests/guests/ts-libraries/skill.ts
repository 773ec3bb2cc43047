import { createHash } from "node:crypto";
import { TZDate } from "@date-fns/tz";
import axios from "axios";
import { format } from "date-fns";
import { DateTime } from "luxon";
import { z } from "zod";
import { fail } from "./lib/fail.js";
import { tool } from "./skillhost.js";

const description = "For a test.";
const api = axios.create({ baseURL: "https://api.example.com" });
const atLoad = await Promise.resolve(Math.random() < 1);
console.log("loading");

tool("fail", { description }, () => fail({ text: "on purpose" }));

tool("send", { description }, async () => (await api.post("/echo", { n: 1 }, { params: { q: "a b" } })).data);

tool("zones", { description, input: z.object({ time: z.iso.datetime(), timeZone: z.string().default("Asia/Kolkata") }) }, ({ time, timeZone }) => [
  new Date(time).toLocaleString("de", { timeZone, hour: "2-digit", minute: "2-digit" }),
  new Intl.DateTimeFormat("en-GB", { timeZone, timeStyle: "short" }).format(new Date(time)),
  DateTime.fromISO(time).setZone(timeZone).toISO(),
  format(new TZDate(time, timeZone), "HH:mm xxx"),
]);

tool("node", { description }, () => [atLoad, Buffer.from("é").toString("base64"), createHash("md5").update("").digest("hex"), /^\p{L}+$/u.test("é中")]);

class Words extends RegExp {
  count = (text: string) => text.match(this)?.length;
}

tool("language", { description }, () => [new Words("a", "g").count("aa"), import.meta.env?.MODE ?? "none"]);
