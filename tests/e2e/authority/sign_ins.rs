//! Ending a sign-in to the console.

use std::time::Duration;

use skillhost::KeyRole;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn signing_out_ends_that_sign_in_on_every_node() {
    let world = World::new().await;
    let ((here, admin), there) = (world.serve(KeyRole::Admin).await, Node::start(&world.cli()));
    let console = |node: &Node, key: &str, line: &str| {
        node.request(key, line).header("x-skillhost-console", "1")
    };
    let sign_in = async || {
        let response = console(&here, &admin, "POST /console/sign-in").send().await.unwrap();
        response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
    };
    let status = async |node: &Node, line: &str, cookie: &str| {
        console(node, "", line).header("cookie", cookie).send().await.unwrap().status().as_u16()
    };
    let (cookie, other) = (sign_in().await, sign_in().await);
    assert_eq!(status(&there, "GET /v1/skills", &cookie).await, 200);
    let from_another_site = here.request("", "POST /console/sign-out").header("cookie", &cookie);
    assert_eq!(from_another_site.send().await.unwrap().status(), 403);
    assert_eq!(status(&here, "GET /v1/skills", &cookie).await, 200);

    for cookie in [cookie.as_str(), &cookie, "skillhost=junk", "other=1"] {
        assert_eq!(status(&here, "POST /console/sign-out", cookie).await, 200);
    }
    for node in [&here, &there] {
        assert_eq!(status(node, "GET /v1/skills", &cookie).await, 401);
        assert_eq!(status(node, "GET /v1/skills", &other).await, 200);
    }
    here.get(&admin, "/v1/skills").await;

    let ticket = other.split_once('=').unwrap().1;
    assert!(!world.stores(ticket).await);
    world.host.authenticate(ticket).await.unwrap();
    world.pass_time(Duration::from_hours(13));
    refused(world.host.authenticate(ticket).await, Unauthenticated, "ended");
}
