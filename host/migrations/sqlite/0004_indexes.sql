-- Indexes for every statement in service, and totals that statistics read instead of the runs.

-- PostgreSQL empties this when it may have lost commits; `storage/gate.rs` says why that matters.
CREATE TABLE server_epoch (id BIGINT PRIMARY KEY, token BIGINT NOT NULL);

-- The scopes `user@ORG:ID` that anything has been stored for.
CREATE TABLE user_scopes (user_id TEXT NOT NULL, scope TEXT NOT NULL, PRIMARY KEY (user_id, scope));

-- The runs that began in the `span` milliseconds from `start`. `skill` is empty for all skills together.
CREATE TABLE run_totals (
    skill TEXT NOT NULL,
    span BIGINT NOT NULL,
    start BIGINT NOT NULL,
    version TEXT NOT NULL,
    totals BLOB NOT NULL,
    PRIMARY KEY (skill, span, start, version)
);
CREATE INDEX run_totals_by_age ON run_totals (span, start);
CREATE INDEX run_totals_by_day ON run_totals (span, skill, start) WHERE span = 86400000;
INSERT INTO installation (name, value) SELECT 'untotalled runs', CAST(id || '~' AS BLOB) FROM runs ORDER BY id DESC LIMIT 1;

CREATE INDEX runs_by_user ON runs (user_id, id) WHERE user_id IS NOT NULL;
CREATE INDEX runs_by_parent ON runs (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_error ON runs (error_code, id) WHERE error_code IS NOT NULL;
CREATE INDEX runs_by_status ON runs (status, id) WHERE status <> 'completed';

CREATE INDEX changes_by_scope ON changes (scope) WHERE scope IS NOT NULL;
CREATE INDEX audit_by_scope ON audit (scope) WHERE scope IS NOT NULL;
CREATE INDEX audit_by_actor ON audit (actor);
CREATE INDEX audit_by_time ON audit (happened_at, seq);
CREATE INDEX api_keys_by_user ON api_keys (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX sign_ins_by_expiry ON sign_ins (expires_at, hash);

-- `size` is that of all its files.
ALTER TABLE versions ADD COLUMN size BIGINT NOT NULL DEFAULT 0;
UPDATE versions SET size = (
    SELECT COALESCE(SUM(LENGTH(content)), 0) FROM version_files JOIN blobs USING (digest)
    WHERE version_files.skill = versions.skill AND version_files.version = versions.version
) WHERE state IN ('draft', 'rejected');
DROP INDEX versions_by_state;
CREATE INDEX versions_by_state ON versions (state, published_at, skill, version);
CREATE INDEX versions_by_component ON versions (component) WHERE component IS NOT NULL;
CREATE INDEX skills_by_owner ON skills (owner);
CREATE INDEX version_files_by_digest ON version_files (digest);
CREATE INDEX vectors_by_skill ON vectors (skill);

-- A version's triggers are stored when it is approved.
DELETE FROM triggers WHERE NOT EXISTS (
    SELECT 1 FROM versions WHERE versions.skill = triggers.skill AND versions.version = triggers.version AND state = 'approved'
);
DROP INDEX triggers_by_topic;
CREATE INDEX triggers_by_topic ON triggers (topic, skill);

CREATE INDEX grants_by_scope ON grants (scope);
CREATE INDEX grants_by_time ON grants (skill, granted_at);
CREATE INDEX secrets_by_scope ON secrets (scope, skill, name, origin);
CREATE INDEX allowances_by_scope ON allowances (scope);
CREATE INDEX spending_by_user ON spending (user_id);
CREATE INDEX kv_totals_by_scope ON kv_totals (scope);

-- As in the tables of jobs and sessions, `user_id` is empty where there is no user.
UPDATE approvals SET user_id = '' WHERE user_id IS NULL;
UPDATE artifacts SET user_id = '' WHERE user_id IS NULL;
CREATE INDEX approvals_by_state ON approvals (state, expires_at, id);
CREATE INDEX approvals_by_user ON approvals (user_id, state, expires_at, id);
CREATE INDEX approvals_by_skill ON approvals (skill);
CREATE INDEX approvals_by_expiry ON approvals (expires_at, id);
DROP INDEX idempotency_by_expiry;
CREATE INDEX idempotency_by_expiry ON idempotency (expires_at, id);
CREATE INDEX idempotency_by_user ON idempotency (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX idempotency_by_skill ON idempotency (skill);
DROP INDEX artifacts_by_digest;
CREATE INDEX artifacts_by_digest ON artifacts (digest, user_id);
DROP INDEX artifacts_by_expiry;
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at, run_id, name);
DROP INDEX artifacts_by_owner;
CREATE INDEX artifacts_by_owner ON artifacts (skill, user_id, org, expires_at, size);
CREATE INDEX artifacts_by_user ON artifacts (user_id);
CREATE INDEX samples_by_expiry ON samples (expires_at, run_id);
CREATE INDEX samples_by_user ON samples (user_id) WHERE user_id IS NOT NULL;
CREATE INDEX samples_by_skill ON samples (skill);

CREATE INDEX events_by_due ON events (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX events_by_expiry ON events (expires_at, id) WHERE expires_at IS NOT NULL;
CREATE INDEX events_by_user ON events (user_id);

-- Each list of work is found by user, status, skill or organization, newest first. Each quota counts what is open.
DROP INDEX schedules_by_user;
CREATE INDEX schedules_by_owner ON schedules (user_id, org, skill);
CREATE INDEX schedules_by_user ON schedules (user_id, id);
CREATE INDEX schedules_by_skill ON schedules (skill, id);
CREATE INDEX schedules_by_org ON schedules (org, id) WHERE org <> '';
CREATE INDEX schedules_by_reckoning ON schedules (reckoned_at) WHERE topic IS NULL;

DROP INDEX jobs_by_user;
DROP INDEX jobs_by_origin;
DROP INDEX jobs_by_expiry;
CREATE INDEX jobs_by_expiry ON jobs (expires_at, id) WHERE expires_at IS NOT NULL;
CREATE INDEX jobs_by_origin ON jobs (origin) WHERE origin IS NOT NULL AND expires_at IS NULL;
CREATE INDEX open_jobs ON jobs (user_id, org, skill, expires_at) WHERE expires_at IS NULL;
CREATE INDEX jobs_by_user ON jobs (user_id, id);
CREATE INDEX jobs_by_status ON jobs (status, id);
CREATE INDEX jobs_by_skill ON jobs (skill, id);
CREATE INDEX jobs_by_org ON jobs (org, id) WHERE org <> '';

DROP INDEX outbox_by_user;
DROP INDEX outbox_by_due;
DROP INDEX outbox_by_expiry;
CREATE INDEX outbox_by_due ON outbox (due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_by_expiry ON outbox (expires_at, id);
CREATE INDEX outbox_by_time ON outbox (user_id, created_at);
CREATE INDEX outbox_by_user ON outbox (user_id, id);
CREATE INDEX outbox_by_status ON outbox (status, id);
CREATE INDEX outbox_by_skill ON outbox (skill, id);

DROP INDEX sessions_by_user;
DROP INDEX sessions_by_expiry;
DROP INDEX sessions_by_chat;
CREATE INDEX sessions_by_expiry ON sessions (expires_at, id) WHERE expires_at IS NOT NULL;
CREATE INDEX sessions_by_chat ON sessions (asked_in, updated_at, id) WHERE asked_in IS NOT NULL;
CREATE INDEX open_sessions ON sessions (user_id, org, skill, expires_at) WHERE expires_at IS NULL;
CREATE INDEX sessions_by_user ON sessions (user_id, id);
CREATE INDEX sessions_by_status ON sessions (status, id);
CREATE INDEX sessions_by_skill ON sessions (skill, id);
CREATE INDEX sessions_by_org ON sessions (org, id) WHERE org <> '';

DROP INDEX tasks_by_user;
DROP INDEX tasks_by_expiry;
CREATE INDEX tasks_by_expiry ON tasks (expires_at, id) WHERE expires_at IS NOT NULL;
CREATE INDEX open_tasks ON tasks (user_id, org, expires_at) WHERE expires_at IS NULL;
CREATE INDEX tasks_by_user ON tasks (user_id, id);
CREATE INDEX tasks_by_status ON tasks (status, id);
CREATE INDEX tasks_by_skill ON tasks (skill, id) WHERE skill IS NOT NULL;
CREATE INDEX tasks_by_org ON tasks (org, id) WHERE org <> '';
