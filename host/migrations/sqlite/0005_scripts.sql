-- The interpreters that run scripts, their library, and the wheels that an operator has added.
CREATE TABLE runtime_parts (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    wheel TEXT,
    content BLOB NOT NULL
);

CREATE TABLE workspaces (
    id TEXT PRIMARY KEY,
    skill TEXT NOT NULL,
    user_id TEXT NOT NULL,
    org TEXT NOT NULL,
    size BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX workspaces_by_owner ON workspaces (skill, user_id, org);
CREATE INDEX workspaces_by_user ON workspaces (user_id);
CREATE INDEX workspaces_by_expiry ON workspaces (expires_at, id);

-- A folder has no size.
CREATE TABLE workspace_files (
    workspace TEXT NOT NULL,
    path TEXT NOT NULL,
    size BIGINT,
    modified BIGINT NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (workspace, path)
);
