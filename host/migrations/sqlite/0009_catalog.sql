-- Where a version came from, and the share of users that gets it while it is held. Both are JSON.
ALTER TABLE versions ADD COLUMN source TEXT;
ALTER TABLE versions ADD COLUMN rollout TEXT;
CREATE INDEX versions_in_rollout ON versions (rollout) WHERE rollout IS NOT NULL;

ALTER TABLE api_keys ADD COLUMN valid_until BIGINT;
ALTER TABLE allowances ADD COLUMN pooled BIGINT NOT NULL DEFAULT 0;

ALTER TABLE runs ADD COLUMN org TEXT;
ALTER TABLE runs ADD COLUMN own_code TEXT;
ALTER TABLE runs ADD COLUMN trace_id TEXT;
UPDATE runs SET org = json_extract(caller, '$.org') WHERE caller LIKE '%"org":"%' AND json_valid(caller);
CREATE INDEX runs_by_org ON runs (org, id) WHERE org <> '';

-- For erasing an organization.
CREATE INDEX approvals_by_org ON approvals (org) WHERE org <> '';
CREATE INDEX artifacts_by_org ON artifacts (org) WHERE org <> '';
CREATE INDEX kv_totals_by_org ON kv_totals (org) WHERE org <> '';
CREATE INDEX spending_by_org ON spending (org) WHERE org <> '';
CREATE INDEX users_by_org ON users (org) WHERE org <> '';
CREATE INDEX workspaces_by_org ON workspaces (org) WHERE org <> '';
CREATE INDEX outbox_by_org ON outbox (org, id) WHERE org <> '';
