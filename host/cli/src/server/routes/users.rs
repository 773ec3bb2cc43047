//! What an app may record on a user's own word. Nothing here reaches further than that user.

use schemars::JsonSchema;
use serde::Deserialize;
use skillhost::KeyRole::App;
use skillhost::{BindingChange, QuietHours, Result, User};

use super::access::{Endpoint, Grant, Revoke, Secret, Value};
use super::version;
use crate::server::api::{Api, Call, Nothing};
use crate::server::page::{Page, Paging};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Quiet {
    /// Such as `22:00-07:00`; null for the host's default.
    hours: Option<QuietHours>,
}

pub(super) fn user(c: &Call) -> Result<User> {
    c.principal
        .user(c.text("user"), Some(c.text("org")).filter(|org| !org.is_empty()).map(String::from))
}

pub fn add(api: &mut Api) {
    // What is given under an organization counts there alone, and its own skills exist only there.
    macro_rules! for_skills {
        ($user:literal) => {
            api.route(
                App,
                concat!("POST ", $user, "/skills/{publisher}/{name}/consent"),
                "Record a user's consent",
            )
            .action(async |c: Call, body: Grant| {
                user(&c)?.consent(&c.skill()?, &body.permissions, &body.terms()?).await
            });
            api.route(
                App,
                concat!("POST ", $user, "/skills/{publisher}/{name}/revoke"),
                "Take a user's consent back",
            )
            .action(async |c: Call, body: Revoke| {
                user(&c)?.revoke(&c.skill()?, &body.permissions).await
            });
            api.route(
                App,
                concat!("PUT ", $user, "/skills/{publisher}/{name}/binding"),
                "Set a user's own preference, keeping what is left out",
            )
            .json(async |c: Call, change: BindingChange| {
                user(&c)?.set_preference(&c.skill()?, &change).await
            });
            api.route(
                App,
                concat!("DELETE ", $user, "/skills/{publisher}/{name}/binding"),
                "Remove a user's own preference",
            )
            .action(async |c: Call, _: Nothing| user(&c)?.unbind(&c.skill()?).await);
            api.route(
                App,
                concat!("PUT ", $user, "/skills/{publisher}/{name}/secrets/{secret}"),
                "Store a user's own secret or refresh token",
            )
            .json(set_secret);
            api.route(
                App,
                concat!("DELETE ", $user, "/skills/{publisher}/{name}/secrets/{secret}"),
                "Remove a user's own secret",
            )
            .action(async |c: Call, _: Nothing| {
                user(&c)?.remove_secret(&c.skill()?, c.text("secret")).await
            });
            api.route(
                App,
                concat!("PUT ", $user, "/skills/{publisher}/{name}/endpoints/{endpoint}"),
                "Set a user's own URL of an endpoint",
            )
            .json(async |c: Call, body: Endpoint| {
                user(&c)?.set_endpoint(&c.skill()?, c.text("endpoint"), &body.url).await
            });
            api.route(
                App,
                concat!("DELETE ", $user, "/skills/{publisher}/{name}/endpoints/{endpoint}"),
                "Remove a user's own URL of an endpoint",
            )
            .action(async |c: Call, _: Nothing| {
                user(&c)?.remove_endpoint(&c.skill()?, c.text("endpoint")).await
            });
            api.route(
                App,
                concat!("GET ", $user, "/approvals"),
                "List a user's calls that wait for approval",
            )
            .json(async |c: Call, paging: Paging| {
                user(&c)?.approvals_page(&paging.page()).await.map(Page::from)
            });
            api.route(
                App,
                concat!("POST ", $user, "/approvals/{id}/approve"),
                "Record a user's approval of a call",
            )
            .json(async |c: Call, _: Nothing| user(&c)?.approve(c.text("id")).await);
            api.route(
                App,
                concat!("POST ", $user, "/approvals/{id}/deny"),
                "Record a user's refusal of a call",
            )
            .json(async |c: Call, _: Nothing| user(&c)?.deny(c.text("id")).await);
            api.route(App, concat!("PUT ", $user, "/quiet-hours"), "Set a user's quiet hours")
                .action(async |c: Call, body: Quiet| {
                    user(&c)?.set_quiet_hours(body.hours.as_ref()).await
                });
        };
    }
    for_skills!("/v1/users/{user}");
    for_skills!("/v1/orgs/{org}/users/{user}");
}

async fn set_secret(c: Call, body: Secret) -> Result<skillhost::catalog::SecretInfo> {
    let (user, skill, version) = (user(&c)?, c.skill()?, version(body.version.as_deref())?);
    match body.value()? {
        Value::Plain(value) => {
            user.set_secret(&skill, version.as_ref(), c.text("secret"), &value).await
        }
        Value::ForOrigin(value, origin) => {
            user.set_secret_for(&skill, &origin, c.text("secret"), &value).await
        }
        Value::OAuth(grant) => {
            user.set_oauth(&skill, version.as_ref(), c.text("secret"), grant).await
        }
    }
}
