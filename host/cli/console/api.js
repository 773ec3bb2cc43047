// The HTTP API, under the sign-in's cookie.

export class Refusal extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/** A template tag that escapes each value as one segment of a path. */
export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

export const skillPath = (id) => `/v1/skills/${id.split("/").map(encodeURIComponent).join("/")}`;

export async function send(method, url, body, headers = {}) {
  const response = await fetch(url, {
    method,
    headers: { "x-skillhost-console": "1", "content-type": "application/json", ...headers },
    body: body && JSON.stringify(body),
  });
  const value = await response.json();
  if (!response.ok) throw new Refusal(value.error);
  return value;
}

/** Without the fields that are empty. */
export const filled = (fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== "" && value != null));

export const get = (url, query = {}) => send("GET", `${url}?${new URLSearchParams(filled(query))}`);
export const post = (url, body = {}) => send("POST", url, body);

/** Every page of a listing. */
export async function all(url, query = {}) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(url, { ...query, cursor, limit: 1000 });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor);
  return items;
}
