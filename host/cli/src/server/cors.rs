//! Which web pages may use MCP, and the headers that tell a browser so.

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, VARY,
};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use skillhost::config::ServerSettings;
use skillhost::{Error, ErrorCode, Result};

use super::auth::header;

pub fn host_of(origin: &str) -> Option<String> {
    url::Url::parse(origin).ok()?.host_str().map(String::from)
}

/// The origin of the page that sent the request, if one did. A page's own address is not enough:
/// with DNS rebinding, that is whatever its author likes.
pub fn check_origin(settings: &ServerSettings, request: &Parts) -> Result<Option<HeaderValue>> {
    let Some(origin) = header(request, "origin") else { return Ok(None) };
    let is_listed = settings
        .public_url
        .iter()
        .chain(&settings.mcp_origins)
        .any(|listed| origin.parse().is_ok_and(|origin: skillhost::Origin| origin == *listed));
    let is_own = origin.strip_prefix("http://") == header(request, "host")
        && host_of(origin)
            .is_some_and(|host| ["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str()));
    match is_listed || is_own {
        true => Ok(request.headers.get("origin").cloned()),
        false => Err(Error::new(
            ErrorCode::Denied,
            "pages of this Origin may not use MCP; list it under `mcp_origins` in config.toml",
        )),
    }
}

/// A browser asks this with no key. Credentials are not allowed, so no page can use the console's cookie.
pub fn preflight() -> Response {
    let names = "authorization, content-type, last-event-id, mcp-method, mcp-name, mcp-protocol-version, mcp-session-id, *";
    let headers = [
        (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
        (ACCESS_CONTROL_ALLOW_HEADERS, names),
        (ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}

/// Lets the page read `response`, be that a refusal.
pub fn allow(origin: HeaderValue, response: &mut Response) {
    let shown = "mcp-protocol-version, mcp-session-id, retry-after, www-authenticate";
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(shown));
    headers.append(VARY, HeaderValue::from_static("origin"));
}
