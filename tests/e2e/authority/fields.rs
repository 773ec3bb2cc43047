//! Limits on what is stored, and scopes as people type them.

use skillhost::{
    Allowance, AuditFilter, GrantTerms, KeyRole, KeyTerms, OAuth, Permission, PublishOptions,
};

use super::*;

#[tokio::test]
async fn every_stored_field_has_a_limit() {
    let (world, id, long) = (World::new().await, parse(ID), "a".repeat(20_000));
    let skill = words("1.0.0")
        .wants(&["kv", "skill:acme/other", "http:https://*.example.com", "secret:key"])
        .table("[secrets.key]\norigin = 'https://a.example.com'\nheader = 'X-Key'");
    world.publish(&skill).await;
    let (operator, user, terms) = (&world.operator, world.host.user("ann"), GrantTerms::default());
    let (system, version) = (Scope::System, parse("1.0.0"));
    let audit = async || operator.audit(&AuditFilter::default()).await.unwrap();
    let entries = audit().await.len();

    for choice in [format!("1.0.0-{long}"), format!("1.0.0+{long}"), format!(">=1.0.0-{long}")] {
        let binding = on(json!({"enabled": false, "version": choice}));
        refused(operator.bind(&id, &system, &binding).await, TooLarge, "256 bytes");
        refused(user.bind(&id, &binding).await, TooLarge, "256 bytes");
    }
    let config = on(json!({"enabled": false, "config": {"a": long}}));
    refused(user.bind(&id, &config).await, TooLarge, "config");
    let many = vec![Permission::Kv; 101];
    refused(user.consent(&id, &many, &terms).await, TooLarge, "100 permissions");
    refused(user.revoke(&id, &many).await, TooLarge, "100 permissions");
    let package = words(&format!("2.0.0-{}", &long[..300])).signed(&world.key);
    assert!(operator.publish(package, &PublishOptions::default()).await.is_err());

    for scope in [Scope::Org(long.clone()), Scope::User("ann".into()).in_org(&long)] {
        refused(operator.bind(&id, &scope, &Binding::on()).await, InvalidInput, "256 bytes");
        refused(operator.grant(&id, &[], &scope, &terms).await, InvalidInput, "256 bytes");
        refused(operator.revoke(&id, &[], &scope).await, InvalidInput, "256 bytes");
        let budget = Some(Allowance::default());
        refused(operator.set_allowance(&id, &scope, budget).await, InvalidInput, "256 bytes");
    }
    refused(world.host.operator(&long).disable(&id, "").await, InvalidInput, "256 bytes");
    refused(operator.deprecate(&id, &long).await, InvalidInput, "2000 bytes");
    refused(operator.withdraw(&id, &version, &long).await, InvalidInput, "2000 bytes");
    refused(operator.disable_publisher("acme", &long).await, InvalidInput, "2000 bytes");
    refused(operator.trust(&long, &world.key.public_key()).await, InvalidInput, "up to 64");
    refused(user.set_secret(&id, None, "key", &long).await, InvalidInput, "8192 bytes");
    refused(user.set_secret(&id, None, &long, "value").await, NotFound, "no secret");
    let grant = OAuth::new("https://id.example.com", &long, "token");
    refused(user.set_oauth(&id, None, "key", grant).await, InvalidInput, "16384 bytes");
    let mut key = KeyTerms::new(KeyRole::App);
    key.name = long.clone();
    refused(operator.create_api_key(key).await, InvalidInput, "200 bytes");
    assert_eq!(audit().await.len(), entries);

    user.consent(&id, &[parse("skill:acme/other")], &terms).await.unwrap();
    user.revoke(&id, &[parse(&format!("skill:acme/other@=1.0.0-{long}"))]).await.unwrap();
    assert_eq!(audit().await[0].detail, json!({"permissions": ["skill:acme/other"]}));
}

#[tokio::test]
async fn a_wildcard_origin_admits_only_so_many_grants() {
    let (world, id) = (World::new().await, parse(ID));
    world.publish(&words("1.0.0").wants(&["http:https://*.example.com"])).await;
    let consent = async |first: u32| {
        let hosts: Vec<Permission> = (first..first + 100)
            .map(|n| parse(&format!("http:https://n{n}.example.com")))
            .collect();
        world.host.user("ann").consent(&id, &hosts, &GrantTerms::default()).await
    };
    for batch in 0..10 {
        consent(batch * 100).await.unwrap();
    }
    refused(consent(901).await, TooLarge, "1000 grants");
    consent(0).await.unwrap();
}

#[test]
fn a_scopes_kind_is_read_however_it_is_typed_and_its_ids_exactly() {
    for text in
        ["Org:zeta", "ORG:zeta", " org :zeta", "org：zeta", "ｏｒｇ：zeta", "\u{feff}org:zeta"]
    {
        assert_eq!(parse::<Scope>(text), Scope::Org("zeta".into()), "{text}");
    }
    assert_eq!(parse::<Scope>(" System\r\n"), Scope::System);
    for text in ["zeta", "org:", "system:x", "system@a", "org@a:b", "user@:ann", "user@a"] {
        assert_eq!(text.parse::<Scope>().unwrap_err().code(), InvalidInput, "{text}");
    }
    let ids = ["Ann", " a ", "a:b", "a：b", "a@b", "a＠b", "a/user:b", "%3A", "%253A", "%"];
    for (id, org) in ids.iter().flat_map(|id| ids.map(|org| (id.to_string(), org))) {
        for scope in [Scope::Org(id.clone()), Scope::User(id.clone()), Scope::Group(id).in_org(org)]
        {
            assert_eq!(parse::<Scope>(&scope.to_string()), scope);
        }
    }
}

#[tokio::test]
async fn an_admin_stores_nothing_for_an_id_with_a_stray_space() {
    let (world, id) = (World::new().await, parse(ID));
    world.publish(&words("1.0.0").wants(&["kv"])).await;
    let operator = &world.operator;
    for text in
        ["org: zeta", "org:zeta ", "org：\u{3000}zeta", "org:zeta\u{200b}", "user@ zeta:ann"]
    {
        let (scope, mut options) = (parse::<Scope>(text), PublishOptions::default());
        options.owner = Some(scope.clone());
        let package = words("1.0.0").id("acme/owned").signed(&world.key);
        for outcome in [
            operator.bind(&id, &scope, &Binding::off()).await,
            operator.set_preference(&id, &scope, &change(json!({}))).await.map(drop),
            operator.grant(&id, &[parse("kv")], &scope, &GrantTerms::default()).await,
            operator.set_secret(&id, None, "key", &scope, "value").await.map(drop),
            operator.set_allowance(&id, &scope, Some(Allowance::default())).await,
            operator.publish(package, &options).await.map(drop),
        ] {
            refused(outcome, InvalidInput, "the id \"zeta\"");
        }
    }

    // The embedding server's own ids are exact, and an admin can remove what is stored for them.
    world.host.user(" ann").consent(&id, &[parse("kv")], &GrantTerms::default()).await.unwrap();
    world.revoke(ID, "kv", "user: ann").await;
}
