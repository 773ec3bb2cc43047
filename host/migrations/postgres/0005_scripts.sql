-- The interpreters that run scripts, their library, and the wheels that an operator has added.
CREATE TABLE runtime_parts (
    name TEXT COLLATE "C" PRIMARY KEY,
    digest TEXT COLLATE "C" NOT NULL,
    wheel TEXT COLLATE "C",
    content BYTEA NOT NULL
);

CREATE TABLE workspaces (
    id TEXT COLLATE "C" PRIMARY KEY,
    skill TEXT COLLATE "C" NOT NULL,
    user_id TEXT COLLATE "C" NOT NULL,
    org TEXT COLLATE "C" NOT NULL,
    size BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX workspaces_by_owner ON workspaces (skill, user_id, org);
CREATE INDEX workspaces_by_user ON workspaces (user_id);
CREATE INDEX workspaces_by_expiry ON workspaces (expires_at, id);

-- A folder has no size.
CREATE TABLE workspace_files (
    workspace TEXT COLLATE "C" NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    size BIGINT,
    modified BIGINT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (workspace, path)
);
