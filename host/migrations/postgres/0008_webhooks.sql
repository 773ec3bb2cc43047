-- The addresses at which outside services set off a skill's triggers. `sealed` holds the secret that they sign with.
CREATE TABLE webhooks (
    id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    skill TEXT COLLATE "C" NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    event TEXT COLLATE "C" NOT NULL,
    sealed BYTEA NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX webhooks_by_skill ON webhooks (skill, scope, event);
CREATE INDEX webhooks_by_scope ON webhooks (scope);
