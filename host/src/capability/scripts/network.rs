//! `skillhost:runtime/network`.

use super::bindings::network::{Host, Response};
use crate::capability::Capabilities;
use crate::capability::bindings::http::Request;
use crate::capability::http::exchange;
use crate::package::is_host_header;
use crate::types::ErrorCode;

impl Host for Capabilities {
    async fn send(
        &mut self,
        method: String,
        url: String,
        mut headers: Vec<(String, String)>,
        body: Vec<u8>,
    ) -> wasmtime::Result<Result<Response, String>> {
        self.process()?;
        let is_own =
            |(name, _): &(String, String)| !name.parse().is_ok_and(|name| is_host_header(&name));
        headers.retain(is_own);
        let request = Request { method, url, headers, body };
        let entry = self.entry(("http", &request))?;
        let reply = self.attempt(|call| async move {
            exchange(call.clone(), entry, request).await.inspect_err(|error| {
                // The script's own failure is a normal result, so this is how the caller learns what to grant.
                if error.code() == ErrorCode::PermissionRequired {
                    call.warn(format!("a request was not sent: {}", error.message()));
                }
            })
        });
        Ok(reply.await?.map_err(|failure| failure.message).map(|mut response| {
            // Without the length, which blanking a secret changes.
            response.headers.retain(is_own);
            Response { status: response.status, headers: response.headers, body: response.body }
        }))
    }
}
