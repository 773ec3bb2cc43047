-- What users have chosen for themselves, apart from admins' bindings. `scope` is a user's, and `role` is
-- set if the preference is on, and was made for a guard or a modifier.
--
-- Here, in `grants` and in `secrets`, `org_unknown` marks what a user gave before the organization was
-- recorded with it. It counts only in the organization that has their other data, by `migrated_owners`.
CREATE TABLE preferences (
    skill TEXT COLLATE "C" NOT NULL,
    scope TEXT COLLATE "C" NOT NULL,
    enabled BIGINT NOT NULL,
    priority BIGINT,
    config TEXT COLLATE "C",
    role TEXT COLLATE "C",
    org_unknown BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (skill, scope)
);
CREATE INDEX preferences_by_scope ON preferences (scope, role);

-- A binding is the user's own if they were the last to set it. CROSS JOIN fixes SQLite's order of tables.
INSERT INTO preferences (skill, scope, enabled, priority, config, role, org_unknown)
SELECT bindings.skill, bindings.scope, enabled, priority, config, role, 1
FROM (SELECT MAX(seq) AS seq FROM audit WHERE action = 'bind' GROUP BY subject, scope) AS latest
CROSS JOIN audit CROSS JOIN bindings
WHERE audit.seq = latest.seq AND audit.actor = audit.scope
    AND bindings.skill = audit.subject AND bindings.scope = audit.scope;
DELETE FROM bindings WHERE EXISTS (
    SELECT 1 FROM preferences WHERE preferences.skill = bindings.skill AND preferences.scope = bindings.scope
);

-- A binding with `opt_in` is off until a user turns it on, and has a `role` as if it were on.
ALTER TABLE bindings ADD COLUMN opt_in BIGINT NOT NULL DEFAULT 0;

ALTER TABLE grants ADD COLUMN org_unknown BIGINT NOT NULL DEFAULT 0;
UPDATE grants SET org_unknown = 1 WHERE granted_by = scope;
ALTER TABLE secrets ADD COLUMN org_unknown BIGINT NOT NULL DEFAULT 0;
UPDATE secrets SET org_unknown = 1 WHERE scope LIKE 'user:%';
INSERT INTO migrated_owners (scope)
    SELECT scope FROM grants WHERE org_unknown = 1 UNION SELECT scope FROM secrets WHERE org_unknown = 1
    UNION SELECT scope FROM preferences EXCEPT SELECT scope FROM migrated_owners;

-- The manifest without its large parts. Where it is null, it is worked out from the manifest.
ALTER TABLE versions ADD COLUMN outline TEXT COLLATE "C";

-- The console's sign-ins that have not been ended. `hash` is the SHA-256 of the ticket.
CREATE TABLE sign_ins (hash TEXT COLLATE "C" PRIMARY KEY, expires_at BIGINT NOT NULL);
