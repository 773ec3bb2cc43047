-- The addresses at which outside services set off a skill's triggers. `sealed` holds the secret that they sign with.
CREATE TABLE webhooks (
    id TEXT NOT NULL PRIMARY KEY,
    skill TEXT NOT NULL,
    scope TEXT NOT NULL,
    event TEXT NOT NULL,
    sealed BLOB NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX webhooks_by_skill ON webhooks (skill, scope, event);
CREATE INDEX webhooks_by_scope ON webhooks (scope);
