-- Times are milliseconds since the Unix epoch, flags are 0 or 1, and a scope is its text form.
-- A column named `sealed` is encrypted; `store/vault.rs` says with which key.

CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);
CREATE TABLE installation (name TEXT PRIMARY KEY, value BLOB NOT NULL);

-- What each node must drop from its cache. `seq` has no gaps.
CREATE TABLE changes (seq BIGINT PRIMARY KEY, kind TEXT NOT NULL, subject TEXT, scope TEXT);

CREATE TABLE audit (
    seq BIGINT PRIMARY KEY,
    happened_at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    scope TEXT,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_subject ON audit (subject, seq);

CREATE TABLE publisher_keys (
    publisher TEXT NOT NULL,
    key_id TEXT NOT NULL,
    pem TEXT NOT NULL,
    added_at BIGINT NOT NULL,
    revoked_at BIGINT,
    PRIMARY KEY (publisher, key_id)
);
-- `hash` is the SHA-256 of the key. `user_id` and `caller` say for whom alone it acts.
CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    publisher TEXT,
    user_id TEXT,
    caller TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE TABLE disabled_publishers (publisher TEXT PRIMARY KEY, reason TEXT NOT NULL);

-- `deprecated` and `disabled` hold the reason, which may be empty, and are otherwise null.
CREATE TABLE skills (
    skill TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    deprecated TEXT,
    disabled TEXT,
    debug_until BIGINT
);

CREATE TABLE versions (
    skill TEXT NOT NULL,
    version TEXT NOT NULL,
    digest TEXT NOT NULL,
    manifest TEXT NOT NULL,
    component TEXT,
    state TEXT NOT NULL,
    held BIGINT NOT NULL,
    reason TEXT,
    published_at BIGINT NOT NULL,
    PRIMARY KEY (skill, version)
);
CREATE INDEX versions_by_state ON versions (state);

CREATE TABLE signatures (
    skill TEXT NOT NULL,
    version TEXT NOT NULL,
    key_id TEXT NOT NULL,
    signature BLOB NOT NULL,
    PRIMARY KEY (skill, version, key_id)
);

CREATE TABLE version_files (
    skill TEXT NOT NULL,
    version TEXT NOT NULL,
    path TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (skill, version, path)
);
CREATE TABLE blobs (digest TEXT PRIMARY KEY, content BLOB NOT NULL);

-- `role` is set if the binding is on, and was made for a guard or a modifier.
CREATE TABLE bindings (
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    enabled BIGINT NOT NULL,
    version TEXT,
    priority BIGINT,
    config TEXT,
    role TEXT,
    PRIMARY KEY (skill, scope)
);
CREATE INDEX bindings_by_scope ON bindings (scope, role);

CREATE TABLE grants (
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    permission TEXT NOT NULL,
    in_groups BIGINT NOT NULL,
    granted_by TEXT NOT NULL,
    granted_at BIGINT NOT NULL,
    expires_at BIGINT,
    PRIMARY KEY (skill, scope, permission)
);

CREATE TABLE secrets (
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    origin TEXT NOT NULL,
    sealed BLOB NOT NULL,
    updated_at BIGINT NOT NULL,
    refreshing_until BIGINT,
    PRIMARY KEY (skill, scope, name, origin)
);

CREATE TABLE allowances (
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    cooldown_ms BIGINT,
    calls BIGINT,
    fuel BIGINT,
    tokens BIGINT,
    period_ms BIGINT NOT NULL,
    PRIMARY KEY (skill, scope)
);

-- `user_id` is empty for calls that have no user. `period_ms` is that of the allowance spent from.
CREATE TABLE spending (
    skill TEXT NOT NULL,
    user_id TEXT NOT NULL,
    period_ms BIGINT NOT NULL,
    period_start BIGINT NOT NULL,
    calls BIGINT NOT NULL,
    fuel BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    last_call BIGINT NOT NULL,
    PRIMARY KEY (skill, user_id, period_ms)
);

-- `scope` owns the store: a user, a conversation, or the system for the shared one.
CREATE TABLE kv (
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    name BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (skill, scope, name)
);
CREATE TABLE kv_totals (
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    entries BIGINT NOT NULL,
    size BIGINT NOT NULL,
    PRIMARY KEY (skill, scope)
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    version TEXT,
    tool TEXT,
    user_id TEXT,
    caller TEXT NOT NULL,
    parent TEXT,
    cause TEXT NOT NULL,
    status TEXT NOT NULL,
    error_code TEXT,
    started_at BIGINT NOT NULL,
    latency_us BIGINT NOT NULL,
    fuel BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    origins TEXT,
    reason TEXT
);
CREATE INDEX runs_by_skill ON runs (skill, id);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT,
    fingerprint TEXT NOT NULL,
    state TEXT NOT NULL,
    sealed BLOB NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX approvals_by_fingerprint ON approvals (fingerprint);

-- `sealed` is null while the first call runs, which it may until `lease_until`.
CREATE TABLE idempotency (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT,
    fingerprint TEXT NOT NULL,
    run_id TEXT NOT NULL,
    sealed BLOB,
    lease_until BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX idempotency_by_expiry ON idempotency (expires_at);

CREATE TABLE artifacts (
    run_id TEXT NOT NULL,
    name TEXT NOT NULL,
    skill TEXT NOT NULL,
    user_id TEXT,
    media_type TEXT NOT NULL,
    digest TEXT NOT NULL,
    size BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (run_id, name)
);
CREATE INDEX artifacts_by_digest ON artifacts (digest);
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at);
CREATE INDEX artifacts_by_owner ON artifacts (skill, user_id);

CREATE TABLE samples (
    run_id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT,
    expires_at BIGINT NOT NULL,
    sealed BLOB NOT NULL
);

-- A skill's embedding as little-endian 32-bit floats. `texts` is the digest of what was embedded.
CREATE TABLE vectors (
    model TEXT NOT NULL,
    skill TEXT NOT NULL,
    texts TEXT NOT NULL,
    vector BLOB NOT NULL,
    PRIMARY KEY (model, skill, texts)
);

-- From here on `user_id` is empty where there is no user. `due_at` is when a worker must next look at
-- the row, and is null while nothing will happen by itself. `expires_at` is when the row is deleted.

CREATE TABLE users (user_id TEXT PRIMARY KEY, caller TEXT, seen_at BIGINT, quiet_hours TEXT);
CREATE INDEX users_by_activity ON users (seen_at);

-- The triggers of manifests; `place` is the position there. Users last seen up to `swept_to` are done with.
CREATE TABLE triggers (
    skill TEXT NOT NULL,
    version TEXT NOT NULL,
    place BIGINT NOT NULL,
    topic TEXT,
    due_at BIGINT,
    swept_to BIGINT NOT NULL,
    PRIMARY KEY (skill, version, place)
);
CREATE INDEX triggers_by_due ON triggers (due_at);
CREATE INDEX triggers_by_topic ON triggers (topic);

-- `name_hash` stands for the name and the owner of a schedule that a skill has made.
-- `reckoned_at` is the time from which `due_at` was worked out.
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name_hash TEXT UNIQUE,
    topic TEXT,
    due_at BIGINT,
    reckoned_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    sealed BLOB NOT NULL
);
CREATE INDEX schedules_by_due ON schedules (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX schedules_by_user ON schedules (user_id, skill);
CREATE INDEX schedules_by_topic ON schedules (topic, id) WHERE topic IS NOT NULL;

-- A session's job has the session's id, and nothing sealed. While a job runs, `due_at` ends its lease.
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT NOT NULL,
    origin TEXT,
    version TEXT,
    status TEXT NOT NULL,
    failures BIGINT NOT NULL,
    node TEXT,
    fence TEXT,
    waits_for TEXT,
    due_at BIGINT,
    expires_at BIGINT,
    sealed BLOB,
    sealed_problem BLOB
);
CREATE INDEX jobs_by_due ON jobs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_by_expiry ON jobs (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX jobs_by_user ON jobs (user_id, skill, expires_at);
CREATE INDEX jobs_by_origin ON jobs (origin, expires_at) WHERE origin IS NOT NULL;
CREATE INDEX jobs_by_wait ON jobs (waits_for, user_id) WHERE waits_for IS NOT NULL;

-- `position` is a host call's number, after those of the skill calls that it is within, as in `3.0`.
CREATE TABLE journal (
    job TEXT NOT NULL,
    position TEXT NOT NULL,
    seq BIGINT NOT NULL,
    state TEXT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (job, position)
);

-- An acknowledged message loses its content, and stays for the rate limit and for `dedup`.
CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    status TEXT NOT NULL,
    dedup TEXT UNIQUE,
    attempts BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    due_at BIGINT,
    expires_at BIGINT NOT NULL,
    sealed BLOB
);
CREATE INDEX outbox_by_due ON outbox (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX outbox_by_expiry ON outbox (expires_at);
CREATE INDEX outbox_by_user ON outbox (user_id, created_at);

-- `asked_in` stands for the user and the chat that a question waits in.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT NOT NULL,
    status TEXT NOT NULL,
    asked_in TEXT,
    updated_at BIGINT NOT NULL,
    due_at BIGINT,
    expires_at BIGINT,
    sealed BLOB NOT NULL
);
CREATE INDEX sessions_by_due ON sessions (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX sessions_by_expiry ON sessions (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX sessions_by_user ON sessions (user_id, skill, expires_at);
CREATE INDEX sessions_by_chat ON sessions (asked_in, updated_at) WHERE asked_in IS NOT NULL;

-- `skill` is the workflow that does the task, if one does.
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    skill TEXT,
    user_id TEXT NOT NULL,
    status TEXT NOT NULL,
    due_at BIGINT,
    expires_at BIGINT,
    sealed BLOB NOT NULL
);
CREATE INDEX tasks_by_due ON tasks (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX tasks_by_expiry ON tasks (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX tasks_by_user ON tasks (user_id, expires_at);
CREATE TABLE task_artifacts (task TEXT NOT NULL, name TEXT NOT NULL, content BLOB NOT NULL, PRIMARY KEY (task, name));
