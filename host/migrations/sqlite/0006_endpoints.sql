-- The URLs of the endpoints that manifests declare. `is_own` is set if the scope's user gave it, and not an admin.
CREATE TABLE endpoints (
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    url TEXT NOT NULL,
    is_own BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (skill, scope, name)
);
CREATE INDEX endpoints_by_scope ON endpoints (scope);
