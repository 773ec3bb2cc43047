-- The URLs of the endpoints that manifests declare. `is_own` is set if the scope's user gave it, and not an admin.
CREATE TABLE endpoints (
    skill TEXT COLLATE "C" NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    url TEXT COLLATE "C" NOT NULL,
    is_own BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (skill, scope, name)
);
CREATE INDEX endpoints_by_scope ON endpoints (scope);
