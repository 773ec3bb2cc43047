//! Requests to one repository of a registry.

use std::error::Error as _;
use std::fmt::Display;
use std::time::Duration;

use docker_credential::DockerCredential;
use oci_spec::distribution::Reference;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use url::Url;

use crate::types::{Error, KIB, OrInternal, Result, text};

/// For a token, and for an error's body.
pub(super) const MAX_ANSWER: usize = 256 * KIB;

#[derive(Clone, Copy)]
pub(super) enum Access {
    Pull,
    Push,
}

pub(super) struct Registry {
    pub image: Reference,
    pub access: Access,
    pub credential: Option<DockerCredential>,
    http: Client,
    /// Its `/v2/`.
    base: Url,
    authorization: Option<HeaderValue>,
}

/// Whether a host is reached without TLS.
pub(super) fn is_local(host: &str) -> bool {
    matches!(host, "localhost" | "127.0.0.1")
}

impl Registry {
    /// Signs in, if the registry asks for that.
    pub async fn connect(reference: &str, access: Access) -> Result<Self> {
        let reference = reference.trim_start_matches("oci://");
        let malformed = || {
            err!(
                InvalidInput,
                "{:?} is not a reference like registry.example.com/acme/notes:1.0.0",
                text::clip(reference, 200)
            )
        };
        // With no registry named, the parser would turn to Docker Hub, as it would for a mistyped path.
        let image = reference
            .parse::<Reference>()
            .ok()
            .filter(|image| reference.starts_with(&format!("{}/", image.registry())))
            .ok_or_else(malformed)?;
        let (name, address) = (image.registry().to_owned(), image.resolve_registry());
        let scheme = if address.split(':').next().is_some_and(is_local) { "http" } else { "https" };
        let base = Url::parse(&format!("{scheme}://{address}/v2/")).map_err(|_| malformed())?;
        let http = Client::builder()
            .user_agent(concat!("skillhost/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(20))
            .read_timeout(Duration::from_secs(120))
            .build()
            .or_internal("setting up TLS")?;
        let credential = tokio::task::spawn_blocking(move || super::credential::credential(&name))
            .await
            .or_internal("reading Docker's credentials")??;

        let mut registry = Self { image, access, credential, http, base, authorization: None };
        let greeting = registry.execute(registry.http.get(registry.base.clone())).await?;
        if greeting.status() == StatusCode::UNAUTHORIZED {
            registry.authorization = registry.sign_in(greeting.headers()).await?;
        }
        Ok(registry)
    }

    /// The address of `path` in the repository.
    pub fn url(&self, path: &str) -> Result<Url> {
        let url = format!("{}{}/{path}", self.base, self.image.repository());
        url.parse().or_internal("the registry's address")
    }

    pub fn manifest_url(&self) -> Result<Url> {
        let name = self.image.digest().or(self.image.tag()).unwrap_or("latest");
        self.url(&format!("manifests/{name}"))
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url)
    }

    /// Fails unless the answer is a success. It signs in once more if its token has run out.
    pub async fn send(&mut self, request: RequestBuilder) -> Result<Response> {
        let again = request.try_clone();
        let mut response = self.send_once(request).await?;
        if let Some(again) = again
            && response.status() == StatusCode::UNAUTHORIZED
            && response.url().origin() == self.base.origin()
        {
            self.authorization = self.sign_in(response.headers()).await?;
            response = self.send_once(again).await?;
        }
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(response).await)
        }
    }

    async fn send_once(&self, request: RequestBuilder) -> Result<Response> {
        let mut request = request.build().map_err(|error| self.unreachable(&error))?;
        // An upload may be sent on to another host, which must not get the credentials. Nor does a redirect keep them.
        if let Some(value) = &self.authorization
            && request.url().origin() == self.base.origin()
        {
            request.headers_mut().insert(AUTHORIZATION, value.clone());
        }
        self.http.execute(request).await.map_err(|error| self.unreachable(&error))
    }

    /// Sends a request as it is, whatever the answer.
    pub async fn execute(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(|error| self.unreachable(&error))
    }

    /// The body, unless it has more than `limit` bytes.
    pub async fn read(&self, mut response: Response, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            if body.len() + chunk.len() > limit {
                return Ok(None);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(body))
    }

    pub async fn refusal(&self, response: Response) -> Error {
        #[derive(Deserialize)]
        struct Body {
            errors: Vec<Problem>,
        }
        #[derive(Deserialize)]
        struct Problem {
            message: String,
        }

        let (image, status) = (&self.image, response.status());
        match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => self.denied(),
            StatusCode::NOT_FOUND => {
                let hint = if image.tag() == Some("latest") {
                    "; name a version, as in :1.0.0"
                } else {
                    ""
                };
                err!(NotFound, "the registry has no {image}{hint}")
            }
            _ => {
                let body = self.read(response, MAX_ANSWER).await.ok().flatten().unwrap_or_default();
                let problems =
                    serde_json::from_slice(&body).map_or(Vec::new(), |it: Body| it.errors);
                let messages = problems.into_iter().map(|problem| problem.message);
                self.failed(text::list([status.to_string()].into_iter().chain(messages)))
            }
        }
    }

    pub fn denied(&self) -> Error {
        err!(
            Denied,
            "the registry refuses access to {}; sign in with `docker login {}`",
            self.image,
            self.image.registry()
        )
    }

    pub fn failed(&self, cause: impl Display) -> Error {
        let cause = cause.to_string();
        err!(Internal, "the registry of {} failed: {}", self.image, text::clip(&cause, 300))
    }

    /// Only the innermost cause is shown, as the outermost has the address, which may hold a token.
    fn unreachable(&self, error: &reqwest::Error) -> Error {
        let innermost = std::iter::successors(error.source(), |error| (*error).source()).last();
        self.failed(innermost.map_or("the request could not be made".into(), ToString::to_string))
    }
}
