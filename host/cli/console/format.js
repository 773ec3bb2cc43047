// Numbers and times for people.

import { h } from "./dom.js";

export const count = (number) => number.toLocaleString();

export function latency(microseconds) {
  if (microseconds == null) return "–";
  if (microseconds < 1000) return `${Math.round(microseconds)} µs`;
  const [value, unit] = microseconds < 1e6 ? [microseconds / 1e3, "ms"] : [microseconds / 1e6, "s"];
  return `${Number(value.toPrecision(3))} ${unit}`;
}

export const percent = (share) => (Number.isFinite(share) ? `${Number((share * 100).toFixed(1))}%` : "–");

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

export function when(timestamp) {
  if (!timestamp) return "–";
  const seconds = (Date.parse(timestamp) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, length]) => Math.abs(seconds) >= length) ?? UNITS.at(-1);
  const text = new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(Math.round(seconds / length), unit);
  return h("time", { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, text);
}

export const json = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
