//! Bindings and consents that were stored before users had preferences.

use skillhost::{GrantTerms, Host, PublishOptions, SigningKey};
use sqlx::migrate::Migrator;

use super::*;

/// The audit log shows who set each binding last: ann and dee themselves, and an admin for bob and cy.
const STORED: &str = r#"
INSERT INTO bindings (skill, scope, enabled, version, priority, config) VALUES
    ('acme/words', 'system', 1, '1.0.0', NULL, NULL),
    ('acme/words', 'user:ann', 1, '2.0.0', 4, '{"n":1}'),
    ('acme/words', 'user:bob', 1, '2.0.0', NULL, NULL),
    ('acme/words', 'user:cy', 0, 'latest', NULL, NULL),
    ('acme/words', 'user:dee', 0, 'latest', NULL, NULL),
    ('acme/words', 'org: zeta', 0, 'latest', NULL, NULL);
INSERT INTO audit (seq, happened_at, actor, action, subject, scope, detail) VALUES
    (1, 1, 'admin:root', 'bind', 'acme/words', 'user:ann', '{}'),
    (2, 1, 'user:ann', 'bind', 'acme/words', 'user:ann', '{}'),
    (3, 1, 'user:bob', 'bind', 'acme/words', 'user:bob', '{}'),
    (4, 1, 'admin:root', 'bind', 'acme/words', 'user:bob', '{}'),
    (5, 1, 'admin:root', 'bind', 'acme/words', 'user:cy', '{}'),
    (6, 1, 'user:cy', 'bind', 'acme/other', 'user:cy', '{}'),
    (7, 1, 'user:cy', 'grant', 'acme/words', 'user:cy', '{}'),
    (8, 1, 'user:dee', 'bind', 'acme/words', 'user:dee', '{}');
INSERT INTO counters (name, value) VALUES ('audit', 8);
INSERT INTO grants (skill, scope, permission, in_groups, granted_by, granted_at) VALUES
    ('acme/words', 'user:ann', 'kv', 0, 'user:ann', 1),
    ('acme/words', 'user:ann', 'notify', 0, 'user:ann', 1),
    ('acme/words', 'user:bob', 'kv', 0, 'admin:root', 1);
"#;

#[tokio::test]
async fn each_stored_binding_becomes_the_admins_or_the_users_as_the_audit_log_says() {
    let (folder, database) = (tempfile::tempdir().unwrap(), World::new_database().await);
    let file = format!("sqlite:{}/skillhost.db?mode=rwc", folder.path().display());
    let kind = if database.is_some() { "postgres" } else { "sqlite" };
    sqlx::any::install_default_drivers();
    let pool = sqlx::AnyPool::connect(database.as_ref().unwrap_or(&file)).await.unwrap();
    let migrator = Migrator::new(repository().join("host/migrations").join(kind)).await.unwrap();
    migrator.run_to(1, &pool).await.unwrap();
    sqlx::raw_sql(STORED).execute(&pool).await.unwrap();
    pool.close().await;

    let builder = database.iter().fold(Host::builder(folder.path()), |it, url| it.database(url));
    let (host, id, key) = (builder.open().await.unwrap(), parse(ID), SigningKey::generate());
    let operator = host.operator("root");
    operator.trust("acme", &key.public_key()).await.unwrap();
    for version in ["1.0.0", "2.0.0"] {
        let package = words(version).wants(&["kv", "notify"]).signed(&key);
        operator.publish(package, &PublishOptions::approved()).await.unwrap();
    }
    let shown = operator.show(&id).await.unwrap();
    assert_eq!(
        json!(shown.preferences),
        json!([
            {"scope": "user:ann", "enabled": true, "priority": 4, "config": {"n": 1}},
            {"scope": "user:dee", "enabled": false, "priority": null, "config": null},
        ])
    );
    let scopes: Vec<_> = shown.bindings.iter().map(|bound| bound.scope.to_string()).collect();
    assert_eq!(scopes, ["org: zeta", "system", "user:bob", "user:cy"]);
    let major = async |user: &str| {
        host.load(&id, None, &member(user, "o")).await.map(|content| content.version.major)
    };
    assert_eq!((major("ann").await.unwrap(), major("bob").await.unwrap()), (1, 2));
    refused(host.user("cy").bind(&id, &Binding::on()).await, Denied, "off for user:cy");
    refused(major("dee").await, Unavailable, "their own preference");
    operator.unbind(&id, &parse("org: zeta")).await.unwrap();

    // Nothing says under which organization these were given. They count in the first that used them.
    let elsewhere = host.explain(&id, &member("ann", "p")).await.unwrap();
    assert!(elsewhere.permissions.iter().all(|check| check.grant.is_none()));
    refused(host.user("ann").in_org("p").revoke(&id, &[parse("kv")]).await, NotFound, "no grant");
    let in_org = |user: &str| host.user(user).in_org("o");
    in_org("dee").unbind(&id).await.unwrap();
    major("dee").await.unwrap();
    in_org("ann").revoke(&id, &[parse("kv")]).await.unwrap();
    let why = host.explain(&id, &member("ann", "o")).await.unwrap();
    assert!(why.permissions[0].grant.is_none() && why.permissions[1].grant.is_some());
    refused(in_org("bob").revoke(&id, &[parse("kv")]).await, NotFound, "no grant");
    host.user("ann").consent(&id, &[parse("notify")], &GrantTerms::default()).await.unwrap();
    refused(in_org("ann").revoke(&id, &[parse("notify")]).await, NotFound, "no grant");
    host.close().await.unwrap();
}
