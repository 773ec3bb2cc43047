//! Downloading a model's files from Hugging Face.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::types::{Error, OrInternal, Result};

/// The folder under `cache` that holds `files` of the model `name`, downloading those that it lacks.
/// `HF_ENDPOINT` and `HF_TOKEN` mean what they do to Hugging Face's own clients.
pub(super) async fn fetch(name: &str, files: &[&str], cache: &Path) -> Result<PathBuf> {
    let plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with('.')
            && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
    };
    let is_name = name.split_once('/').is_some_and(|(owner, model)| plain(owner) && plain(model));
    ensure!(
        is_name,
        NotFound,
        "{name:?} is neither a folder nor a model's name like sentence-transformers/all-MiniLM-L6-v2"
    );
    let folder = cache.join(name);
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in files.iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{}/{name}/resolve/main/{file}", endpoint.trim_end_matches('/'));
        tracing::warn!("downloading {url}");
        download(&url, &folder, file).await?;
    }
    Ok(folder)
}

/// The file appears whole or not at all.
async fn download(url: &str, folder: &Path, name: &str) -> Result<()> {
    let client = reqwest::Client::builder()
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_secs(300))
        .build();
    let request = client.or_internal("setting up TLS")?.get(url);
    let request =
        std::env::var("HF_TOKEN").iter().fold(request, |request, token| request.bearer_auth(token));
    let mut response = request.send().await.or_internal("cannot download the model")?;
    let status = response.status();
    ensure!(
        !matches!(status.as_u16(), 401 | 403 | 404),
        NotFound,
        "{url} answers {status}: no such model, or one without safetensors weights"
    );
    ensure!(status.is_success(), Internal, "{url} answers {status}");

    let failed = |error| Error::file(folder, error);
    std::fs::create_dir_all(folder).map_err(failed)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
    while let Some(chunk) = response.chunk().await.or_internal("the download broke off")? {
        file.write_all(&chunk).map_err(failed)?;
    }
    file.as_file().sync_all().map_err(failed)?;
    file.persist(folder.join(name)).map(drop).map_err(|error| failed(error.error))
}
