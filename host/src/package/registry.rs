//! Packages in OCI registries: one layer that is the package, byte for byte.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use futures_util::{FutureExt, TryStreamExt};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::OciManifest;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;

use super::Package;
use crate::error::OrInternal;
use crate::{Error, Result, text};

const CONFIG_TYPE: &str = "application/vnd.skillhost.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.skillhost.package.v1.tar";

impl Package {
    /// Uploads it to `reference`, such as `registry.example.com/acme/notes:1.0.0`, with Docker's credentials.
    /// With no tag, it gets its version. Returns the reference by digest.
    ///
    /// Fails with `denied` if the registry refuses, and `bad_signature` if nobody has signed it.
    pub async fn push(&self, reference: &str) -> Result<String> {
        bounded(self.upload(reference)).await
    }

    async fn upload(&self, reference: &str) -> Result<String> {
        ensure!(!self.signatures.is_empty(), BadSignature, "nobody has signed this package");
        ensure!(
            !reference.contains('@'),
            InvalidInput,
            "push to a tag; the registry gives the digest"
        );
        let manifest = self.inspect()?.manifest;
        let has_tag = reference.rsplit('/').next().is_some_and(|name| name.contains(':'));
        let (client, image, auth) = connect(&if has_tag {
            reference.into()
        } else {
            format!("{reference}:{}", manifest.version)
        })
        .await?;
        let about =
            json!({"id": manifest.id, "version": manifest.version, "digest": self.digest()});
        let (config, layer) = (
            Config::new(about.to_string(), CONFIG_TYPE.into(), None),
            ImageLayer::new(self.to_bytes(), LAYER_TYPE.into(), None),
        );
        client
            .push(&image, &[layer], config, &auth, None)
            .await
            .map_err(|error| failure(&image, error))?;
        let digest = client
            .fetch_manifest_digest(&image, &auth)
            .await
            .map_err(|error| failure(&image, error))?;
        Ok(format!("{}/{}@{digest}", image.registry(), image.repository()))
    }

    /// Downloads a package by tag or by digest, and reads it as [`from_bytes`](Self::from_bytes) does. A
    /// registry vouches for nothing: its signature is checked when it is published, as a file's is.
    pub async fn pull(reference: &str) -> Result<Self> {
        bounded(Self::download(reference)).await
    }

    async fn download(reference: &str) -> Result<Self> {
        let (client, image, auth) = connect(reference).await?;
        let (manifest, _) =
            client.pull_manifest(&image, &auth).await.map_err(|error| failure(&image, error))?;
        let layers = match manifest {
            OciManifest::Image(manifest) => manifest.layers,
            OciManifest::ImageIndex(_) => Vec::new(),
        };
        // The client would fetch a layer's `urls` from wherever they point.
        let layer =
            layers.iter().find(|layer| layer.media_type == LAYER_TYPE && layer.urls.is_none());
        let layer =
            layer.ok_or_else(|| err!(InvalidPackage, "{image} is not a skill's package"))?;
        let limit = usize::try_from(layer.size).ok().filter(|size| *size <= Self::MAX_SIZE);
        let limit = limit
            .ok_or_else(|| err!(TooLarge, "a package may have {} bytes at most", Self::MAX_SIZE))?;
        let (mut stream, mut bytes) = (
            client.pull_blob_stream(&image, layer).await.map_err(|error| failure(&image, error))?,
            Vec::new(),
        );
        while let Some(chunk) = stream
            .try_next()
            .await
            .map_err(|error| err!(InvalidPackage, "{image} arrived damaged: {error}"))?
        {
            ensure!(
                bytes.len() + chunk.len() <= limit,
                InvalidPackage,
                "{image} is longer than its manifest says"
            );
            bytes.extend_from_slice(&chunk);
        }
        Self::from_bytes(bytes).map_err(|error| error.about(image))
    }
}

/// The client times only each read, and panics at some malformed answers.
async fn bounded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome =
        tokio::time::timeout(Duration::from_secs(1800), AssertUnwindSafe(work).catch_unwind())
            .await;
    let outcome = outcome.map_err(|_| err!(Timeout, "the registry took over 30 minutes"))?;
    outcome.map_err(|_| err!(Internal, "the registry's answer is malformed"))?
}

async fn connect(reference: &str) -> Result<(Client, Reference, RegistryAuth)> {
    let reference = reference.trim_start_matches("oci://");
    // With no registry named, the client would turn to Docker Hub, as it would for a mistyped path.
    let image = reference
        .parse::<Reference>()
        .ok()
        .filter(|image| reference.starts_with(&format!("{}/", image.registry())));
    let image = image.ok_or_else(|| {
        err!(
            InvalidInput,
            "{:?} is not a reference like registry.example.com/acme/notes:1.0.0",
            text::clip(reference, 200)
        )
    })?;
    let registry = image.registry().to_owned();
    let is_local = matches!(registry.split(':').next(), Some("localhost" | "127.0.0.1"));
    let config = ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
        connect_timeout: Some(Duration::from_secs(20)),
        read_timeout: Some(Duration::from_secs(120)),
        use_monolithic_push: true,
        ..ClientConfig::default()
    };
    let auth = tokio::task::spawn_blocking(move || credentials(&registry))
        .await
        .or_internal("reading Docker's credentials")??;
    Ok((Client::try_from(config).or_internal("setting up TLS")?, image, auth))
}

fn credentials(registry: &str) -> Result<RegistryAuth> {
    use CredentialRetrievalError::{
        ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured,
    };
    match docker_credential::get_credential(if registry == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        registry
    }) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(token)) => {
            Ok(RegistryAuth::Basic("<token>".into(), token))
        }
        // A helper also fails when it merely has nothing for this registry.
        Err(ConfigNotFound | ConfigReadError | NoCredentialConfigured | HelperFailure { .. }) => {
            Ok(RegistryAuth::Anonymous)
        }
        Err(error) => Err(err!(InvalidInput, "Docker's credentials for {registry}: {error}")),
    }
}

fn failure(image: &Reference, error: OciDistributionError) -> Error {
    use OciDistributionError::{
        AuthenticationFailure, DigestError, RegistryError, ServerError, UnauthorizedError,
    };
    let has = |codes: &[OciErrorCode]| matches!(&error, RegistryError { envelope, .. } if envelope.errors.iter().any(|error| codes.contains(&error.code)));
    if matches!(
        error,
        AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 401 | 403, .. }
    ) || has(&[OciErrorCode::Denied, OciErrorCode::Unauthorized])
    {
        return err!(
            Denied,
            "the registry refuses access to {image}; sign in with `docker login {}`",
            image.registry()
        );
    }
    let cause =
        std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source())
            .last()
            .map(ToString::to_string)
            .unwrap_or_default();
    match error {
        _ if has(&[
            OciErrorCode::ManifestUnknown,
            OciErrorCode::NameUnknown,
            OciErrorCode::NotFound,
        ]) =>
        {
            let hint =
                if image.tag() == Some("latest") { "; name a version, as in :1.0.0" } else { "" };
            err!(NotFound, "the registry has no {image}{hint}")
        }
        DigestError(_) => err!(InvalidPackage, "{image} does not have the digest that it should"),
        _ => err!(Internal, "the registry of {image} failed: {}", text::clip(&cause, 300)),
    }
}
