// One skill: its versions, and who gets what.

import { filled, get, path, post, send, skillPath } from "../api.js";
import { h } from "../dom.js";
import { json, when } from "../format.js";
import { action, badge, card, check, code, facts, field, heading, quiet, reasonField, table } from "../parts.js";

const scopeField = (value = "system") =>
  field("Scope: system, or org:, user:, agent:, group: or conversation: with an id; user@ORG: and so on for one organization", "scope", { value, required: true });

const inScope = (id, scope, what) => skillPath(id) + path`/scopes/${scope}/${what}`;

function lifecycle({ id, status }) {
  const change = (what) => (fields) => post(`${skillPath(id)}/${what}`, fields);
  return [
    h("a.button", { href: `#/runs?skill=${id}` }, "Runs"),
    status === "published" &&
      action("Deprecate", change("deprecate"), { ask: reasonField("It keeps running, with a warning.") }),
    status === "deprecated" && action("Undeprecate", change("undeprecate")),
    status === "disabled" && action("Enable", change("enable"), { tone: "primary" }),
    status !== "disabled" &&
      action("Disable", change("disable"), { tone: "danger", ask: reasonField("It stops at once, for everyone.") }),
  ];
}

function grants({ id, manifest, grants }) {
  const declared = [...manifest.permissions, ...manifest.optional_permissions];
  const isMissing = (permission) => !grants.some((grant) => grant.permission === permission);
  const grant = ({ scope, expires, in_groups }, data) =>
    post(inScope(id, scope.trim(), "grant"), filled({ permissions: data.getAll("permission"), expires, in_groups: !!in_groups }));
  const ask = [
    declared.map((value) => check(
      [code(value), manifest.optional_permissions.includes(value) && quiet("optional")], "permission", { value })),
    scopeField(),
    field("Expires: a date, or a time such as 7d", "expires", { placeholder: "never" }),
    check("A user's grant counts in group chats too", "in_groups"),
  ];
  const missing = manifest.permissions.filter(isMissing);
  return card(["Grants", declared.length > 0 && action("Grant", grant, { tone: "primary", ask })],
    missing.length > 0 && h("p.notice", "Required, and granted to nobody: ", missing.map((name) => [code(name), " "])),
    table({
      Permission: (grant) => code(grant.permission),
      Scope: (grant) => [grant.scope, grant.in_groups && quiet(" and in groups")],
      Given: (grant) => [when(grant.granted_at), quiet(" by ", grant.granted_by)],
      Expires: (grant) => when(grant.expires_at),
      "#": ({ scope, permission }) => action("Revoke", () => post(inScope(id, scope, "revoke"), { permissions: [permission] })),
    }, grants, declared.length ? "Nothing is granted." : "It asks for no permission."));
}

function bindings({ id, manifest, bindings }) {
  // An empty field keeps what the scope has, unless the dialog began with those values.
  const bind = (complete) => ({ scope, enabled, opt_in, version, priority, config }) =>
    send("PUT", inScope(id, scope.trim(), "binding"), complete({
      enabled: !!enabled,
      opt_in: !!opt_in,
      version: version.trim() || null,
      priority: priority ? Number(priority) : null,
      config: config.trim() ? JSON.parse(config) : null,
    }));
  const ask = ({ scope, enabled = true, opt_in = false, version, priority, config }) => [
    scopeField(scope),
    check("On", "enabled", { checked: enabled }),
    check("Opt-in: off for each user until they turn it on", "opt_in", { checked: opt_in }),
    field("Version: an exact one, or a range such as ^1", "version", { value: version, placeholder: "latest" }),
    field("Priority", "priority", { type: "number", value: priority, placeholder: manifest.priority }),
    field("Config, as JSON", "config", { value: config && JSON.stringify(config) }),
  ];
  return card(["Bindings", action("Bind", bind(filled), { ask: ask({}) })], table({
    Scope: (binding) => binding.scope,
    State: (binding) => badge(binding.opt_in ? "opt-in" : binding.enabled ? "on" : "off"),
    Version: (binding) => binding.version,
    Priority: (binding) => binding.priority ?? "–",
    Config: (binding) => binding.config && h("pre", json(binding.config)),
    "#": (binding) => h("div.actions",
      action("Change", bind((fields) => fields), { ask: ask(binding) }),
      action("Unbind", () => send("DELETE", inScope(id, binding.scope, "binding")))),
  }, bindings, `With no binding, it is ${manifest.enabled_by_default ? "on" : "off"} for everyone.`));
}

function preferences({ id, preferences }) {
  return preferences.length > 0 && card("Users' preferences", table({
    Scope: (preference) => preference.scope,
    State: (preference) => badge(preference.enabled ? "on" : "off"),
    Priority: (preference) => preference.priority ?? "–",
    Config: (preference) => preference.config && h("pre", json(preference.config)),
    "#": ({ scope }) => action("Remove", () => send("DELETE", inScope(id, scope, "preference"))),
  }, preferences));
}

function versions({ id, versions }) {
  const change = ({ version }, what) => (fields) => post(skillPath(id) + path`/versions/${version}/${what}`, fields);
  const withdrawal = () => ({ tone: "danger", ask: reasonField("It can never run again.") });
  return card("Versions", table({
    Version: ({ version }) => h("a.name", { href: `#/reviews/${id}/${version}` }, version),
    State: (it) => [badge(it.state), " ", it.held && badge("held"), !it.trusted && badge("untrusted"), " ", quiet(it.reason)],
    Published: (it) => when(it.published_at),
    Digest: ({ digest }) => h("code", { title: digest }, digest.slice(0, 19)),
    "#": (it) => it.state === "approved" && h("div.actions",
      it.held && action("Promote", change(it, "promote")),
      action("Withdraw", change(it, "withdraw"), withdrawal())),
  }, versions));
}

export async function skill(id) {
  const details = await get(skillPath(id));
  const { manifest: { tools, limits, scopes, secrets, endpoints = {} }, reason } = details;
  // The origin of a key that scripts read comes with its value, and not from the manifest.
  const destinations = [
    ...Object.entries(secrets).map(([name, { origin, endpoint }]) => ({ name, origin: origin ?? `the endpoint ${endpoint}` })),
    ...new Map(details.secrets.filter((it) => !Object.hasOwn(secrets, it.name)).map((it) => [`${it.name} ${it.origin}`, it])).values(),
  ];
  const secret = ({ name, origin }) =>
    h("div", code(name), ` for ${origin} `, !details.secrets.some((it) => it.name === name) && badge("missing"));
  const endpoint = (name) => {
    const urls = details.endpoints.filter((it) => it.name === name);
    return urls.length ? urls.map((it) => h("div", code(name), ` is ${it.url} for ${it.scope}`)) : h("div", code(name), " ", badge("missing"));
  };
  return [
    heading([id, badge(details.status)], details.description, lifecycle(details)),
    reason && h("p.notice", reason),
    card(null, facts({
      Kind: details.kind,
      Owner: details.owner,
      Scenes: scopes.join(", "),
      Limits: details.manifest.component && `${limits.timeout_ms} ms, ${limits.memory_mb} MB, ${limits.fuel.toLocaleString()} fuel`,
      Tools: tools.length ? tools.map((tool) => h("div", code(tool.name), " ", tool.description)) : null,
      Endpoints: Object.keys(endpoints).length ? Object.keys(endpoints).flatMap(endpoint) : null,
      Secrets: destinations.length ? destinations.map(secret) : null,
    })),
    grants(details),
    bindings(details),
    preferences(details),
    versions(details),
  ];
}
