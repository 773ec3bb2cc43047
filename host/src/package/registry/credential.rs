//! Reading the credentials of `docker login`.

use docker_credential::{CredentialRetrievalError, DockerCredential};

use crate::types::Result;

pub(super) fn credential(registry: &str) -> Result<Option<DockerCredential>> {
    use CredentialRetrievalError::ConfigNotFound;
    use CredentialRetrievalError::ConfigReadError;
    use CredentialRetrievalError::HelperFailure;
    use CredentialRetrievalError::NoCredentialConfigured;
    let key = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    match docker_credential::get_credential(key) {
        Ok(credential) => Ok(Some(credential)),
        // A helper also fails when it merely has nothing for this registry.
        Err(ConfigNotFound | ConfigReadError | NoCredentialConfigured | HelperFailure { .. }) => {
            Ok(None)
        }
        Err(error) => Err(err!(InvalidInput, "Docker's credentials for {registry}: {error}")),
    }
}
