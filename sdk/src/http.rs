//! HTTP requests. Each needs the permission `http:ORIGIN` for its URL, or `endpoint:NAME` for an [`endpoint`].
//!
//! The host adds the manifest's secrets, so no API key appears in the code:
//!
//! ```no_run
//! # use skillhost_sdk::prelude::*;
//! # fn forecast() -> Result<Value> {
//! http::get("https://api.example.com/forecast").query("city", "Oslo").send()?.success()?.json()
//! # }
//! ```

use std::fmt::Write;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::http as wit;
use crate::{Error, Result};

/// The caller's URL for one of the manifest's endpoints, with no `/` at its end.
/// Fails with `no_endpoint` if an optional one is not set or not granted.
pub fn endpoint(name: &str) -> Result<String> {
    crate::context::get().endpoints.remove(name).ok_or_else(|| {
        Error::new(
            "no_endpoint",
            format!("the endpoint {name} is not in the manifest, or is not set or not granted for this caller"),
        )
    })
}

/// Starts a GET request.
pub fn get(url: impl Into<String>) -> Request {
    request("GET", url)
}

/// Starts a POST request.
pub fn post(url: impl Into<String>) -> Request {
    request("POST", url)
}

/// Starts a request with any method.
pub fn request(method: &str, url: impl Into<String>) -> Request {
    Request(wit::Request {
        method: method.into(),
        url: url.into(),
        headers: Vec::new(),
        body: Vec::new(),
    })
}

/// A request in the making.
#[derive(Debug)]
#[must_use = "nothing is sent until `send`"]
pub struct Request(wit::Request);

impl Request {
    /// Appends a query parameter, percent-encoded.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let url = &mut self.0.url;
        url.push(if url.contains('?') { '&' } else { '?' });
        encode(url, name);
        url.push('=');
        encode(url, value);
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.0.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.0.body = body.into();
        self
    }

    /// Sets a JSON body and its content type. Fails if `value` cannot be JSON.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(self.header("content-type", "application/json").body(serde_json::to_vec(value)?))
    }

    /// Sends it and follows redirects. A response is `Ok` whatever its status.
    pub fn send(self) -> Result<Response> {
        let response = wit::open().and_then(|client| client.send(&self.0));
        let wit::Response { status, headers, body } = response.map_err(Error::from_host)?;
        Ok(Response { status, headers, body })
    }
}

fn encode(url: &mut String, text: &str) {
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            url.push(byte.into());
        } else {
            let _ = write!(url, "%{byte:02X}");
        }
    }
}

/// What the server answered.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    /// As the server sent it.
    pub body: Vec<u8>,
}

impl Response {
    /// Fails with the code `http_status` unless the status is 2xx; retryable for 429 and 5xx.
    pub fn success(self) -> Result<Self> {
        let error = || Error::new("http_status", format!("the server answered {}", self.status));
        match self.status {
            200..300 => Ok(self),
            429 | 500.. => Err(error().retryable()),
            _ => Err(error()),
        }
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(n, _)| n.eq_ignore_ascii_case(name)).map(|(_, v)| v.as_str())
    }

    /// The body as text. Fails if it is not UTF-8.
    pub fn text(&self) -> Result<&str> {
        Ok(str::from_utf8(&self.body)?)
    }

    /// The body as your own type. Fails if it is not JSON of that shape.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_slice(&self.body)?)
    }
}
