//! The pages that a user's browser sees while they connect an account.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, LOCATION, REFERRER_POLICY, SET_COOKIE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use skillhost::catalog::SignIn;
use skillhost::{Error, ErrorCode, Result};

use super::auth::{cookie, header};
use super::{Server, reply};

/// With no `form-action`, which would stop the redirect to the provider.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'";
const STYLE: &str = "body{font:1.05rem/1.5 system-ui,sans-serif;max-width:34rem;margin:3rem auto;padding:0 1rem;color-scheme:light dark}\
    dt{opacity:.7}dd{margin:0 0 .7rem;overflow-wrap:anywhere}button{font:inherit;padding:.5rem 1.5rem}";

pub(super) fn routes() -> Router<Arc<Server>> {
    Router::new()
        .route("/connect/{link}", get(ask).post(begin))
        .route("/connect/callback/{provider}", get(finish))
}

/// The browser's language.
#[derive(Clone, Copy, PartialEq)]
enum Language {
    English,
    Chinese,
}

impl Language {
    fn of(request: &Parts) -> Self {
        let is_chinese = header(request, "accept-language")
            .is_some_and(|all| all.to_lowercase().starts_with("zh"));
        if is_chinese { Self::Chinese } else { Self::English }
    }

    fn say(self, english: &'static str, chinese: &'static str) -> &'static str {
        if self == Self::Chinese { chinese } else { english }
    }

    /// `body` is markup.
    fn page(self, title: &str, body: &str) -> Response {
        let html = format!(
            "<!doctype html><html lang={}><meta charset=utf-8><meta name=viewport content='width=device-width'>\
            <title>{title}</title><style>{STYLE}</style><h1>{title}</h1>{body}",
            self.say("en", "zh")
        );
        (
            [(CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "no-referrer")],
            reply::bytes("text/html; charset=utf-8", html),
        )
            .into_response()
    }

    fn failure(self, error: Error) -> Response {
        let (status, error) = (reply::status(&error), crate::remedy::for_client(error));
        // As when the last page is loaded again, with the account connected.
        let title = match error.code() {
            ErrorCode::NotFound => {
                self.say("This link has expired or has been used", "此链接已过期或已被使用")
            }
            _ => self.say("The account is not connected", "账号未连接"),
        };
        let advice =
            self.say("Go back to the chat, and try again from there.", "请回到对话，从那里重试。");
        let body = format!("<p>{advice}<p lang=en><small>{}</small>", escape(error.message()));
        (status, self.page(title, &body)).into_response()
    }
}

fn escape(text: &str) -> String {
    crate::output::escape(text).replace('&', "&amp;").replace('<', "&lt;")
}

/// Opening the link uses nothing up, since chat clients open links to preview them.
async fn ask(
    State(server): State<Arc<Server>>,
    Path(link): Path<String>,
    request: Parts,
) -> Response {
    let language = Language::of(&request);
    let SignIn { skill, user, org, account, .. } = match server.host.describe_sign_in(&link).await {
        Ok(sign_in) => sign_in,
        Err(error) => return language.failure(error),
    };
    let facts = [
        (language.say("Your account at", "你的账号所在的服务"), account.provider),
        (language.say("For the skill", "供此技能使用"), skill.to_string()),
        (
            language.say("In the chats of", "用于此用户的对话"),
            org.iter().fold(user, |user, org| format!("{user} ({org})")),
        ),
        (language.say("With access to", "访问范围"), account.scopes.join(", ")),
    ];
    let facts: String = facts
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("<dt>{name}<dd>{}", escape(value)))
        .collect();
    let warning = language.say(
        "Go on only if you are that user, and have just asked for this in your own chat. If someone sent you this link, they would get to use your account.",
        "只有当你就是该用户，并且刚刚在自己的对话中提出此请求时，才继续。如果此链接是别人发给你的，对方将能使用你的账号。",
    );
    let body = format!(
        "<dl>{facts}</dl><p>{warning}<form method=post><button>{}</button></form>",
        language.say("Continue", "继续")
    );
    language.page(language.say("Connect an account", "连接账号"), &body)
}

/// One for each sign-in, so that two tabs do not undo each other. Over https, the prefix keeps other hosts from setting it.
fn cookie_name(server: &Server, state: &str) -> String {
    format!("{}skillhost-{state:.12}", if server.is_https() { "__Host-" } else { "" })
}

async fn begin(
    State(server): State<Arc<Server>>,
    Path(link): Path<String>,
    request: Parts,
) -> Response {
    let begun = async {
        // Or another site could post its own link from a visitor's browser, and the visitor would never see whose it is.
        let is_own_page =
            header(&request, "sec-fetch-site").is_none_or(|site| site == "same-origin");
        is_own_page
            .then_some(())
            .ok_or_else(|| Error::new(ErrorCode::Denied, "open the link itself"))?;
        let redirect = server.host.begin_sign_in(&link).await?;
        let (name, secure) = (
            cookie_name(&server, &redirect.state),
            if server.is_https() { "; Secure" } else { "" },
        );
        let cookie = format!(
            "{name}={}; Path=/; Max-Age=900; HttpOnly; SameSite=Lax{secure}",
            redirect.ticket
        );
        Ok((StatusCode::SEE_OTHER, [(SET_COOKIE, cookie), (LOCATION, redirect.url)])
            .into_response())
    };
    begun.await.unwrap_or_else(|error| Language::of(&request).failure(error))
}

/// What a provider adds to the URL. With no code, the user has declined or the provider has failed.
#[derive(Deserialize)]
struct Returned {
    state: String,
    code: String,
}

async fn finish(
    State(server): State<Arc<Server>>,
    Path(provider): Path<String>,
    request: Request,
) -> Response {
    let request = request.into_parts().0;
    let language = Language::of(&request);
    let finished: Result<_> = async {
        let denied = |why: &str| Error::new(ErrorCode::Denied, why);
        let Query(Returned { state, code }) = Query::try_from_uri(&request.uri)
            .map_err(|_| denied("the provider has not given access"))?;
        let ticket = cookie(&request, &cookie_name(&server, &state)).ok_or_else(|| {
            denied("this browser has not begun this sign-in, or has taken too long")
        })?;
        server.host.finish_sign_in(ticket, &provider, &state, &code).await
    }
    .await;
    let done = || {
        language.page(
            language.say("The account is connected", "账号已连接"),
            language.say(
                "<p>You can close this page, and go back to the chat.",
                "<p>你可以关闭此页面，回到对话。",
            ),
        )
    };
    finished.map_or_else(|error| language.failure(error), |_| done())
}
