//! What a user's own page of skills needs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillhost::KeyRole::App;
use skillhost::Result;
use skillhost::api::PromptText;

use super::users::user;
use crate::server::api::{Api, Call, Nothing};
use crate::server::page::{Limit, Page, Paging};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// Words that must all be in a skill's id, name, description or keywords.
    query: Option<String>,
    /// The `next` of the page before.
    cursor: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
struct SignInLink {
    /// It works once, within an hour. Show it to that user alone.
    url: String,
}

async fn export(c: Call, _: Nothing) -> Result<std::fs::File> {
    let user = user(&c)?;
    super::write_archive(async move |file| user.export(file).await).await
}

pub fn add(api: &mut Api) {
    macro_rules! routes {
        ($user:literal) => {
            api.route(
                App,
                concat!("GET ", $user, "/skills"),
                "List or search the skills that a user has, or could turn on",
            )
            .json(async |c: Call, search: Search| {
                let page = Paging::new(search.cursor, search.limit).page();
                user(&c)?.skills(&search.query.unwrap_or_default(), &page).await.map(Page::from)
            });
            api.route(
                App,
                concat!("GET ", $user, "/access"),
                "List a user's consents, accounts, endpoints and webhooks",
            )
            .json(async |c: Call, _: Nothing| user(&c)?.access().await);
            api.route(
                App,
                concat!("POST ", $user, "/skills/{publisher}/{name}/secrets/{secret}/sign-in"),
                "Make a link at which a user connects an account",
            )
            .json(async |c: Call, _: Nothing| {
                user(&c)?
                    .sign_in_link(&c.skill()?, c.text("secret"))
                    .await
                    .map(|url| SignInLink { url })
            });
            api.route(
                App,
                concat!("GET ", $user, "/own-skills"),
                "List the skills that a user has written",
            )
            .json(async |c: Call, _: Nothing| user(&c)?.own_skills().await.map(Page::only));
            api.route(
                App,
                concat!("GET ", $user, "/own-skills/{name}"),
                "Show a skill that a user has written",
            )
            .json(async |c: Call, _: Nothing| user(&c)?.own_skill(c.text("name")).await);
            api.route(
                App,
                concat!("PUT ", $user, "/own-skills/{name}"),
                "Create or replace a user's own prompt skill",
            )
            .json(async |c: Call, text: PromptText| {
                user(&c)?.save_own_skill(c.text("name"), &text).await
            });
            api.route(
                App,
                concat!("DELETE ", $user, "/own-skills/{name}"),
                "Delete a skill that a user has written",
            )
            .action(async |c: Call, _: Nothing| user(&c)?.delete_own_skill(c.text("name")).await);
            api.route(
                App,
                concat!("GET ", $user, "/export"),
                "Download all of a user's data, as a tar archive",
            )
            .archive(export);
        };
    }
    routes!("/v1/users/{user}");
    routes!("/v1/orgs/{org}/users/{user}");
}
