//! Getting MongoDB's binaries onto this machine, where they are known by their content.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{ETAG, HeaderName, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::cache::{make_room, touch};
use crate::base::error::{Blame, Error, OrBlame, Result, with_causes};
use crate::runtime::task_run::{TaskRun, blocking, write_file};

const DOWNLOAD_SILENCE: Duration = Duration::from_secs(120);

/// An archive, or a directory of programs, on this machine.
pub(super) struct Binaries {
    pub(super) path: PathBuf,
    pub(super) digest: String,
}

pub(super) fn cache(run: &TaskRun) -> PathBuf {
    run.context.cache().join("binaries")
}

/// MongoDB's programs in a directory.
pub(super) fn programs(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("mongo") && !name.contains('.') && entry.path().is_file() {
            found.push(entry.path());
        }
    }
    found.sort();
    Ok(found)
}

/// Finds or downloads what a `mongodb_binary_archive` names. An empty one names nothing.
pub(super) async fn obtain(run: &TaskRun, source: &str) -> Result<Option<Binaries>> {
    if source.is_empty() {
        return Ok(None);
    }
    if source.starts_with("http://") || source.starts_with("https://") {
        return download(&cache(run), source).await.map(Some);
    }
    let mut path = run.local_path(source.strip_prefix("file://").unwrap_or(source));
    if path.is_file() && path.ends_with("mongod") {
        path.pop();
    } else if path.join("bin").is_dir() {
        path.push("bin");
    }
    let doing = format!("cannot read mongodb_binary_archive {}", path.display());
    blocking(move || {
        let digest = digest(&path).or_blame(Blame::Input, doing)?;
        Ok(Some(Binaries { path, digest }))
    })
    .await
}

fn digest(path: &Path) -> io::Result<String> {
    let mut hash = Sha256::new();
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        files = programs(path)?;
        // The cache links to these, so their place counts as well.
        hash.update(path.as_os_str().as_encoded_bytes());
    }
    if files.is_empty() {
        return Err(io::Error::other("the directory holds no mongod"));
    }
    let mut buffer = vec![0; 1 << 20];
    for file in files {
        let mut file = File::open(file)?;
        while let count @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
    }
    Ok(hex::encode(hash.finalize()))
}

/// What a URL gave last time, and how to ask whether it still would.
#[derive(Default, Serialize, Deserialize)]
struct Downloaded {
    digest: String,
    etag: Option<String>,
    last_modified: Option<String>,
}

async fn download(cache: &Path, url: &str) -> Result<Binaries> {
    // The query of a signed URL is a secret.
    let doing = format!("cannot download {}", url.split('?').next().unwrap_or(url));
    let failed = |error: reqwest::Error| {
        Error::infrastructure(format!("{doing}: {}", with_causes(&error.without_url())))
    };
    let archive = |digest: &str| Binaries {
        path: cache.join(format!("{digest}.tar")),
        digest: digest.to_owned(),
    };
    let memo = cache.join(format!("{}.v1.json", hex::encode(Sha256::digest(url))));
    let known = fs::read(&memo)
        .ok()
        .and_then(|json| serde_json::from_slice::<Downloaded>(&json).ok());
    let known = known
        .filter(|known| touch(&archive(&known.digest).path) && touch(&memo))
        .unwrap_or_default();

    let client = reqwest::Client::builder()
        .connect_timeout(DOWNLOAD_SILENCE)
        .read_timeout(DOWNLOAD_SILENCE);
    let mut request = client.build().map_err(failed)?.get(url);
    for (header, value) in [
        (IF_NONE_MATCH, known.etag),
        (IF_MODIFIED_SINCE, known.last_modified),
    ] {
        if let Some(value) = value {
            request = request.header(header, value);
        }
    }
    let mut response = request.send().await.map_err(failed)?;
    match response.status() {
        StatusCode::NOT_MODIFIED => return Ok(archive(&known.digest)),
        status if status.is_success() => {}
        status if status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS => {
            return Err(Error::input(format!("{doing}: {status}")));
        }
        status => return Err(Error::infrastructure(format!("{doing}: {status}"))),
    }
    make_room(cache).or_infrastructure(&doing)?;
    let mut draft = tempfile::NamedTempFile::new_in(cache).or_infrastructure(&doing)?;
    let mut hash = Sha256::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        hash.update(&chunk);
        draft.write_all(&chunk).or_infrastructure(&doing)?;
    }
    let header = |name: HeaderName| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let downloaded = Downloaded {
        digest: hex::encode(hash.finalize()),
        etag: header(ETAG),
        last_modified: header(LAST_MODIFIED),
    };
    let binaries = archive(&downloaded.digest);
    draft.persist(&binaries.path).or_infrastructure(&doing)?;
    write_file(
        &memo,
        serde_json::to_vec(&downloaded).or_infrastructure(&doing)?,
    )?;
    Ok(binaries)
}
