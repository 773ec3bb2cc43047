#!/usr/bin/env -S npx -y bun
import { readFileSync } from "node:fs";
import { type Row, total } from "./lib/rows.js";

const lines: string[] = readFileSync(new URL("../data/cities.csv", import.meta.url), "utf8").trim().split("\n");
const rows: Row[] = lines.slice(1).map((line) => ({ people: Number(line.split(",")[1]) }));
console.log(await Promise.resolve(total(rows)));
