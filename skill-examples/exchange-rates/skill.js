// A tool and a workflow in JavaScript. `fetch` reaches the manifest's origin and no other.

import { Failure, ask, choose, done, tool, workflow } from "./skillhost.js";

const CURRENCY = /** @type {const} */ ({ type: "string", pattern: "^[A-Z]{3}$", description: "A code such as EUR." });

/** @param {{amount: number, from: string, to: string}} input */
async function convert({ amount, from, to }) {
  const query = new URLSearchParams({ base: from, symbols: to });
  const response = await fetch(`https://api.frankfurter.dev/v1/latest?${query}`);
  if (response.status === 404) throw new Failure("unknown_currency", `there is no rate from ${from} to ${to}`);
  if (!response.ok) throw new Failure("no_rates", `the server answered ${response.status}`, true);
  const { date, rates } = await response.json();
  return { amount: Math.round(amount * rates[to] * 100) / 100, currency: to, date };
}

tool(
  "convert",
  {
    description: "Convert an amount of money into another currency.",
    input: {
      type: "object",
      properties: { amount: { type: "number" }, from: CURRENCY, to: CURRENCY },
      required: ["amount", "from", "to"],
    },
    idempotency: "safe",
  },
  convert,
);

workflow(
  {},
  {
    start: () => ask("How many euros?", "amount", { type: "number" }),
    amount(state, amount) {
      state.amount = amount;
      return choose("Into what?", ["USD", "GBP", "JPY"], "currency");
    },
    currency: async ({ amount }, to) => done(await convert({ amount, from: "EUR", to })),
  },
);
