//! Requests from scripts, and the keys that go with them.

use base64::prelude::*;
use skillhost::BindingChange;

use crate::support::*;

const KEY: &str = "k3y/that+stays-outside";

/// Each posts `ø` to `$URL` with `$TIDES_KEY` in a header, follows redirects, and prints the response.
const CLIENTS: [&str; 8] = [
    r#"curl -sSfL -H "X-Key: $TIDES_KEY" -d ø "$URL""#,
    r#"python3 -c 'import os, requests; e = os.environ; print(requests.post(e["URL"], "ø".encode(), headers={"X-Key": e.get("TIDES_KEY", "")}).text)'"#,
    r#"python3 -c 'import os, httpx; e = os.environ; print(httpx.post(e["URL"], content="ø", headers={"X-Key": e.get("TIDES_KEY", "")}, follow_redirects=True).text)'"#,
    r#"python3 -c 'import asyncio, os, httpx; e = os.environ; print(asyncio.run(httpx.AsyncClient(follow_redirects=True).post(e["URL"], content="ø", headers={"X-Key": e.get("TIDES_KEY", "")})).text)'"#,
    r#"python3 -c 'import os, urllib.request as u; e = os.environ; print(u.urlopen(u.Request(e["URL"], "ø".encode(), {"X-Key": e.get("TIDES_KEY", "")})).read().decode())'"#,
    r#"node -e 'const e = process.env; fetch(e.URL, { method: "POST", body: "ø", headers: { "X-Key": e.TIDES_KEY ?? "" } }).then((it) => it.text()).then(console.log)'"#,
    r#"node -e 'const e = process.env; require("axios").post(e.URL, "ø", { headers: { "X-Key": e.TIDES_KEY ?? "" } }).then((it) => console.log(it.data))'"#,
    r#"node -e 'const e = process.env; require("http").request(e.URL, { method: "POST", headers: { "X-Key": e.TIDES_KEY ?? "" } }, (it) => it.headers.location ? require("http").get(it.headers.location, (to) => to.pipe(process.stdout)) : it.pipe(process.stdout)).end("ø")'"#,
];

fn tides(url: &str, line: &str) -> Call {
    command("local/tides", ann(), &format!("export URL=\"{url}\"; {line}"))
}

/// It declares the key and `declared`, and is granted `scripts`.
async fn world_with(declared: &Server) -> World {
    let world = World::scripted("").await;
    world
        .import_bundle("tides", &[("a.sh", &format!("curl {} -u $TIDES_KEY", declared.origin))])
        .await;
    world.grant("local/tides", "scripts", "system").await;
    world
}

async fn echo() -> Server {
    Server::start(|head, body| {
        if let Some((query, _)) = head.strip_prefix("GET /moved").and_then(|it| it.split_once(' '))
        {
            return Answer::redirect(301, &format!("/here{query}"));
        }
        match head.split_once(" /to/").and_then(|(_, rest)| rest.split_once(' ')) {
            Some((port, _)) => Answer::redirect(302, &format!("http://127.0.0.1:{port}/landed")),
            None => Answer::ok([head.as_bytes(), body].concat()),
        }
    })
    .await
}

#[tokio::test]
async fn no_request_leaves_without_a_grant() {
    let (declared, other) = (echo().await, echo().await);
    let world = world_with(&declared).await;
    let redirect = declared.url(&format!("/to/{}", other.port));
    for client in CLIENTS {
        let result = world.host.call(tides(&declared.origin, client)).await.unwrap();
        assert!(
            result.output["stderr"].as_str().unwrap().contains("no grant of http:"),
            "{client}: {}",
            result.output
        );
        assert!(
            result.output["exit_code"] != 0 && result.warnings[0].contains(&declared.permission())
        );
    }
    assert_eq!(declared.connections(), 0);

    world.grant("local/tides", &declared.permission(), "system").await;
    for client in CLIENTS {
        assert!(
            world.stdout(tides(&declared.origin, client)).await.trim_end().ends_with("\r\n\r\nø"),
            "{client}"
        );
        assert!(
            world.stderr(tides(&redirect, client)).await.contains(&other.permission()),
            "{client}"
        );
    }
    let mut reading = tides(&declared.origin, CLIENTS[0]);
    reading.read_only = true;
    assert!(world.stderr(reading).await.contains("read-only"));
    assert_eq!(other.connections(), 0);

    // An admin can add an origin that the bundle does not name, and a user cannot.
    let (id, undeclared) = (parse("local/tides"), [parse("http:https://example.com")]);
    refused(
        world.host.user("ann").consent(&id, &undeclared, &Default::default()).await,
        Denied,
        "does not declare",
    );
    world.grant("local/tides", &other.permission(), "system").await;
    for client in CLIENTS {
        assert!(
            world.stdout(tides(&redirect, client)).await.starts_with("GET /landed"),
            "{client}"
        );
    }
    assert!(world.runs().await[0].origins.contains(&other.origin));

    // It still counts once a later version names it.
    world.import_bundle("tides", &[("a.sh", &format!("curl {}", other.origin))]).await;
    world.stdout(tides(&other.origin, CLIENTS[0])).await;
}

#[tokio::test]
async fn a_key_reaches_its_origin_and_never_the_script() {
    let (own, other) = (echo().await, echo().await);
    let (world, id) = (world_with(&own).await, parse("local/tides"));
    for server in [&own, &other] {
        world.grant("local/tides", &server.permission(), "system").await;
    }
    world
        .operator
        .set_secret_for(&id, &parse(&own.origin), "tides_key", &Scope::System, KEY)
        .await
        .unwrap();
    assert_eq!(world.stdout(tides("", "echo ${TIDES_KEY-unset}")).await, "unset\n");
    world.grant("local/tides", "secret:tides_key", "system").await;

    for client in CLIENTS {
        let said = world.stdout(tides(&own.url("/p/$TIDES_KEY?key=$TIDES_KEY"), client)).await;
        let escaped = "k3y%2Fthat%2Bstays-outside";
        assert!(
            own.last().starts_with(&format!("POST /p/{escaped}?key={escaped} "))
                && own.last().contains(&format!("x-key: {KEY}\r\n")),
            "{client}"
        );
        assert!(
            said.contains("x-key: skillhost-placeholder-") && !said.contains("stays-outside"),
            "{client}: {said}"
        );
        world.stdout(tides(&other.url("/?key=$TIDES_KEY"), client)).await;
        world.stdout(tides(&own.url(&format!("/to/{}", other.port)), client)).await;
    }
    assert!(
        other.heads().len() == 2 * CLIENTS.len()
            && !other.heads().concat().contains("stays-outside")
    );

    let said = world.stdout(tides(&own.origin, "env; grep -r stays-outside /workspace /home; curl -s -u \"me:$TIDES_KEY\" -d \"$TIDES_KEY\" $URL")).await;
    let basic = BASE64_STANDARD.encode(format!("me:{KEY}"));
    assert!(
        own.last().contains(&basic) && !said.contains(&basic) && !said.contains("stays-outside"),
        "{said}"
    );
    assert!(
        said.contains("TIDES_KEY=skillhost-placeholder-")
            && said.contains("\r\n\r\nskillhost-placeholder-")
    );

    // The server would read the key's start as the end of the escape.
    world
        .stdout(tides(&own.url("/?a=%4$TIDES_KEY"), r#"curl -s -H "X: \\u00$TIDES_KEY" $URL"#))
        .await;
    assert!(
        own.last().contains("?a=%4") && !own.last().contains("stays-outside"),
        "{}",
        own.last()
    );
    world.stdout(tides(&own.url("/moved?key=$TIDES_KEY"), "curl -sL $URL")).await;
    assert!(own.last().starts_with("GET /here?key=k3y%2Fthat"), "{}", own.last());

    world
        .host
        .user("ann")
        .set_secret_for(&id, &parse(&own.origin), "tides_key", "her-own")
        .await
        .unwrap();
    world.stdout(tides(&own.origin, CLIENTS[0])).await;
    assert!(own.last().contains("x-key: her-own"));

    let mut change = BindingChange::default();
    change.config = Some(Some(
        json!({"units": "metric", "DAYS": 3, "HOME": "/", "TIDES_KEY": "mine", "not a name": 1}),
    ));
    world.operator.change_binding(&id, &Scope::System, &change).await.unwrap();
    assert_eq!(
        world.stdout(tides("", "echo $UNITS $DAYS $HOME ${TIDES_KEY%-*}")).await,
        "metric 3 /home/user skillhost-placeholder\n"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_key_is_named_and_no_part_of_a_login_is_echoed() {
    let server = echo().await;
    let world = world_with(&server).await;
    let id = parse("local/tides");
    for permission in ["secret:tides_key", &server.permission()] {
        world.grant("local/tides", permission, "system").await;
    }
    let failed = world.host.call(tides("", "set -u; echo $TIDES_KEY")).await.unwrap();
    assert!(failed.warnings[0].contains("the secret tides_key needs a value"), "{failed:?}");
    let explain = || world.cli().text("explain local/tides --user ann");
    assert!(explain().contains("no value"));

    world
        .operator
        .set_secret_for(&id, &parse(&server.origin), "tides_key", &Scope::System, KEY)
        .await
        .unwrap();
    assert!(explain().contains("value from system"));
    for user in ["a", "ab", "abc"] {
        let line = format!(
            r#"curl -s -u {user}:$TIDES_KEY "$URL" | grep -cF "Basic $(printf %s {user}:$TIDES_KEY | base64 -w0)""#
        );
        assert_eq!(world.stdout(tides(&server.origin, &line)).await, "1\n");
    }
}
