//! Turning results into responses.

use axum::body::Bytes;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Serialize;
use skillhost::capability::Artifact;
use skillhost::{Error, ErrorCode};
use tokio::io::AsyncReadExt;

/// The body of every response that is not a success.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    error: Error,
}

pub fn bytes(media_type: &'static str, body: impl Into<Bytes>) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (
        headers.map(|(name, value)| (name, HeaderValue::from_static(value))),
        axum::body::Body::from(body.into()),
    )
        .into_response()
}

pub fn json(value: impl Serialize) -> Response {
    match serde_json::to_vec(&value) {
        Ok(body) => bytes("application/json", body),
        Err(error) => failure(Error::new(ErrorCode::Internal, error.to_string())),
    }
}

/// Never under the type that the skill chose, or a browser could run its HTML as this site's.
pub fn download((artifact, content): (Artifact, Vec<u8>)) -> Response {
    let name = format!(
        "attachment; filename*=UTF-8''{}",
        utf8_percent_encode(&artifact.name, NON_ALPHANUMERIC)
    );
    ([(CONTENT_DISPOSITION, name)], bytes("application/octet-stream", content)).into_response()
}

/// All of `file`, a piece at a time.
pub fn archive(file: std::fs::File) -> Response {
    let pieces =
        futures_util::stream::try_unfold(tokio::fs::File::from_std(file), async |mut file| {
            let mut piece = Vec::with_capacity(256 * 1024);
            let count = file.read_buf(&mut piece).await?;
            Ok::<_, std::io::Error>((count > 0).then_some((piece, file)))
        });
    let response =
        bytes("application/octet-stream", "").map(|_| axum::body::Body::from_stream(pieces));
    ([(CONTENT_DISPOSITION, "attachment; filename=export.tar")], response).into_response()
}

/// Only the host's own trouble is a 5xx. A skill that fails is the request's.
pub fn status(error: &Error) -> StatusCode {
    use ErrorCode::*;
    match error.code() {
        InvalidInput | InvalidManifest | InvalidPackage | BadSignature => StatusCode::BAD_REQUEST,
        Unauthenticated => StatusCode::UNAUTHORIZED,
        Unavailable if error.is_retryable() || error.is_outage() => StatusCode::SERVICE_UNAVAILABLE,
        Denied | Untrusted | Revoked | Unavailable | PermissionRequired | SecretRequired
        | EndpointRequired | ApprovalRequired => StatusCode::FORBIDDEN,
        NotFound => StatusCode::NOT_FOUND,
        Conflict | VersionExists | IllegalTransition => StatusCode::CONFLICT,
        TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        OverBudget => StatusCode::TOO_MANY_REQUESTS,
        Busy => StatusCode::SERVICE_UNAVAILABLE,
        Internal => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

pub fn failure(error: Error) -> Response {
    let (status, wait_ms) =
        (status(&error), error.retry_after().map(|wait| wait.as_millis() as u64));
    let code = error.code();
    let mut response =
        (status, json(Failure { error: crate::remedy::for_http(error) })).into_response();
    response.extensions_mut().insert(code);
    if let Some(wait_ms) = wait_ms.or((status == StatusCode::SERVICE_UNAVAILABLE).then_some(1000)) {
        response.headers_mut().insert(RETRY_AFTER, wait_ms.div_ceil(1000).into());
    }
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
