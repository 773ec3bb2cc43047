//! The addresses of inbound webhooks.

use schemars::JsonSchema;
use serde::Deserialize;
use skillhost::KeyRole::{Admin, App};

use super::users::user;
use crate::server::api::{Api, Call, Nothing};
use crate::server::page::Page;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Signing {
    /// For a sender that chooses the secret itself. By default the host makes one up.
    secret: Option<String>,
}

pub fn add(api: &mut Api) {
    macro_rules! for_users {
        ($user:literal) => {
            api.route(
                App,
                concat!("PUT ", $user, "/skills/{publisher}/{name}/webhooks/{event}"),
                "Give a user's trigger an address, or that a new secret",
            )
            .json(async |c: Call, body: Signing| {
                user(&c)?.set_webhook(&c.skill()?, c.text("event"), body.secret.as_deref()).await
            });
            api.route(
                App,
                concat!("DELETE ", $user, "/skills/{publisher}/{name}/webhooks/{event}"),
                "End a user's address",
            )
            .action(async |c: Call, _: Nothing| {
                user(&c)?.remove_webhook(&c.skill()?, c.text("event")).await
            });
        };
    }
    for_users!("/v1/users/{user}");
    for_users!("/v1/orgs/{org}/users/{user}");
    api.route(
        Admin,
        "PUT /v1/skills/{publisher}/{name}/scopes/{scope}/webhooks/{event}",
        "Give a trigger an address for a scope, or that a new secret",
    )
    .json(async |c: Call, body: Signing| {
        c.operator()?
            .set_webhook(&c.skill()?, c.text("event"), &c.parse("scope")?, body.secret.as_deref())
            .await
    });
    api.route(
        Admin,
        "DELETE /v1/skills/{publisher}/{name}/scopes/{scope}/webhooks/{event}",
        "End a scope's address",
    )
    .action(async |c: Call, _: Nothing| {
        c.operator()?.remove_webhook(&c.skill()?, c.text("event"), &c.parse("scope")?).await
    });
    api.route(Admin, "GET /v1/skills/{publisher}/{name}/webhooks", "List a skill's addresses")
        .json(async |c: Call, _: Nothing| {
            c.operator()?.webhooks(&c.skill()?).await.map(Page::only)
        });
}
