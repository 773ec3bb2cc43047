-- An organization is a tenant. `org` is empty for a caller who has none, and for `kv:shared`.
-- Rows that exist get their organization when a host opens, in `host/tenants.rs`, as most name it only encrypted.

ALTER TABLE approvals ADD COLUMN org TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE approvals ADD COLUMN group_id TEXT COLLATE "C";
ALTER TABLE approvals ADD COLUMN conversation TEXT COLLATE "C";
ALTER TABLE artifacts ADD COLUMN org TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE artifacts ADD COLUMN group_id TEXT COLLATE "C";
ALTER TABLE artifacts ADD COLUMN conversation TEXT COLLATE "C";
ALTER TABLE schedules ADD COLUMN org TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE schedules ADD COLUMN group_id TEXT COLLATE "C";
ALTER TABLE schedules ADD COLUMN conversation TEXT COLLATE "C";
ALTER TABLE jobs ADD COLUMN org TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN group_id TEXT COLLATE "C";
ALTER TABLE jobs ADD COLUMN conversation TEXT COLLATE "C";
ALTER TABLE outbox ADD COLUMN org TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN group_id TEXT COLLATE "C";
ALTER TABLE outbox ADD COLUMN conversation TEXT COLLATE "C";
ALTER TABLE sessions ADD COLUMN org TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE sessions ADD COLUMN group_id TEXT COLLATE "C";
ALTER TABLE sessions ADD COLUMN conversation TEXT COLLATE "C";
ALTER TABLE tasks ADD COLUMN org TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE tasks ADD COLUMN group_id TEXT COLLATE "C";
ALTER TABLE tasks ADD COLUMN conversation TEXT COLLATE "C";

ALTER TABLE kv RENAME TO old_kv;
CREATE TABLE kv (
    skill TEXT COLLATE "C" NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    org TEXT COLLATE "C" NOT NULL,
    name BYTEA NOT NULL,
    value BYTEA NOT NULL,
    PRIMARY KEY (skill, scope, org, name)
);
INSERT INTO kv SELECT skill, scope, '', name, value FROM old_kv;
DROP TABLE old_kv;

ALTER TABLE kv_totals RENAME TO old_kv_totals;
CREATE TABLE kv_totals (
    skill TEXT COLLATE "C" NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    org TEXT COLLATE "C" NOT NULL,
    entries BIGINT NOT NULL,
    size BIGINT NOT NULL,
    PRIMARY KEY (skill, scope, org)
);
INSERT INTO kv_totals SELECT skill, scope, '', entries, size FROM old_kv_totals;
DROP TABLE old_kv_totals;

ALTER TABLE spending RENAME TO old_spending;
CREATE TABLE spending (
    skill TEXT COLLATE "C" NOT NULL,
    user_id TEXT COLLATE "C" NOT NULL,
    org TEXT COLLATE "C" NOT NULL,
    period_ms BIGINT NOT NULL,
    period_start BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    fuel BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    last_call BIGINT NOT NULL,
    -- What the calls in flight may still spend. It is void after `reserved_until`, in case their node died.
    reserved_fuel BIGINT NOT NULL DEFAULT 0,
    reserved_tokens BIGINT NOT NULL DEFAULT 0,
    reserved_until BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (skill, user_id, org, period_ms)
);
INSERT INTO spending (skill, user_id, org, period_ms, period_start, calls, fuel, tokens, last_call)
    SELECT skill, user_id, '', period_ms, period_start, calls, fuel, tokens, last_call FROM old_spending;
DROP TABLE old_spending;

-- Quiet hours that are set with no organization hold wherever the user has set no others.
ALTER TABLE users RENAME TO old_users;
CREATE TABLE users (
    user_id TEXT COLLATE "C" NOT NULL,
    org TEXT COLLATE "C" NOT NULL,
    caller TEXT COLLATE "C",
    seen_at BIGINT,
    quiet_hours TEXT COLLATE "C",
    PRIMARY KEY (user_id, org)
);
INSERT INTO users SELECT user_id, '', caller, seen_at, quiet_hours FROM old_users;
DROP TABLE old_users;
CREATE INDEX users_by_activity ON users (seen_at);

-- The users and conversations that had data before this migration, and the organization that it went to.
-- `org` is null until one opens it.
CREATE TABLE migrated_owners (scope TEXT COLLATE "C" PRIMARY KEY, org TEXT COLLATE "C");
INSERT INTO migrated_owners (scope)
    SELECT scope FROM kv_totals WHERE scope <> 'system'
    UNION SELECT 'user:' || user_id FROM users WHERE user_id <> ''
    UNION SELECT 'user:' || user_id FROM jobs WHERE user_id <> ''
    UNION SELECT 'user:' || user_id FROM runs WHERE user_id <> '';
INSERT INTO counters (name, value) SELECT 'unassigned plain rows', 1 WHERE EXISTS (SELECT 1 FROM skills);
INSERT INTO counters (name, value) SELECT 'unassigned sealed rows', 1 WHERE EXISTS (SELECT 1 FROM skills);

-- Set while the last run of a job ended with its worker.
ALTER TABLE jobs ADD COLUMN cut_off BIGINT NOT NULL DEFAULT 0;
CREATE INDEX jobs_with_problems ON jobs (user_id, org, skill) WHERE sealed_problem IS NOT NULL;

-- An event that has reached the schedules up to the id `reached`, and has more to reach.
CREATE TABLE events (
    id TEXT COLLATE "C" PRIMARY KEY,
    user_id TEXT COLLATE "C" NOT NULL,
    reached TEXT COLLATE "C" NOT NULL,
    due_at BIGINT,
    expires_at BIGINT,
    sealed BYTEA NOT NULL
);
