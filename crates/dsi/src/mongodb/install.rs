//! Putting MongoDB's binaries on the hosts, from a URL or from this machine, cached by content.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use futures::future::try_join_all;
use reqwest::StatusCode;
use reqwest::header::{ETAG, HeaderName, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::server::{Server, place_on};
use crate::error::{Blame, Error, OrBlame, Result};
use crate::host::{Command, Host};
use crate::run::{Run, blocking, write_file};

const DOWNLOAD_SILENCE: Duration = Duration::from_secs(120);
/// An archive that no task has used for this long is deleted.
const KEEP: Duration = Duration::from_secs(24 * 3600);

/// Unpacks `$ARCHIVE` as `$STORE`. Workers that share a cache may do so at the same time.
const UNPACK: &str = r#"set -e
mkdir -p "${STORE%/*}"
draft=$(mktemp -d "$STORE.XXXXXX")
trap 'rm -rf "$draft"' EXIT
tar -xf "$ARCHIVE" -C "$draft" --no-same-owner
top=$draft
if [ ! -d "$top/bin" ]; then for bin in "$draft"/*/bin; do top=${bin%/bin}; done; fi
[ -d "$top/bin" ] || { echo 'the archive has no bin directory'; exit 1; }
mv -T "$top" "$STORE" 2>/dev/null || [ -d "$STORE" ]
"#;

/// Makes `$MONGO_DIR` a directory of links into `$STORE`, to which hooks may add files.
const LINK: &str = r#"set -e
rm -rf "$MONGO_DIR"
mkdir -p "$MONGO_DIR" bin
ln -s "$STORE"/* "$MONGO_DIR/"
touch "$MONGO_DIR/.perflane-installed"
ln -sf "$(cd "$MONGO_DIR" && pwd)"/bin/* bin/
if [ -d "$STORE/jstests" ]; then ln -sfn "$STORE/jstests" jstests; fi
"#;

/// Removes what an earlier task installed, so that its version is not tested by mistake.
const UNLINK: &str = r#"if [ -e "$MONGO_DIR/.perflane-installed" ]; then
  for program in "$MONGO_DIR"/bin/*; do [ ! -L "bin/${program##*/}" ] || rm "bin/${program##*/}"; done
  rm -rf "$MONGO_DIR"
fi"#;

/// An archive, or a directory of programs, on this machine.
struct Binaries {
    path: PathBuf,
    digest: String,
}

/// Installs the cluster's binaries on every host, and then those that single nodes name.
pub(super) async fn install(run: &Run, servers: &[&Server]) -> Result<()> {
    let from_runtime = run
        .config
        .read_opt::<String>("runtime.mongodb_binary_archive")?;
    let common = match from_runtime.filter(|source| !source.is_empty()) {
        Some(source) => source,
        None => run
            .config
            .read_opt("mongodb_setup.mongodb_binary_archive")?
            .unwrap_or_default(),
    };
    let mut places: Vec<(&dyn Host, String, &str)> = Vec::new();
    for server in servers {
        places.push((
            &*server.host,
            server.mongo_dir.clone(),
            server.archive.as_ref().unwrap_or(&common),
        ));
    }
    for host in run.machines.distinct() {
        places.push((
            &**host,
            place_on(run, &**host, "mongodb_setup.mongo_dir")?,
            &common,
        ));
    }
    let mut sources: Vec<&str> = Vec::new();
    let mut wanted: Vec<(&dyn Host, String, &str)> = Vec::new();
    for (host, directory, source) in places {
        if !wanted
            .iter()
            .any(|(other, taken, _)| other.name() == host.name() && *taken == directory)
        {
            wanted.push((host, directory, source));
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
    }
    for source in sources {
        let binaries = run.cancellable(obtain(run, source)).await?;
        let places = wanted.iter().filter(|place| place.2 == source);
        let (local, remote): (Vec<_>, Vec<_>) = places.partition(|place| place.0.is_local());
        // Local hosts share one unpacked copy, so the first does the work for all.
        for (host, directory, _) in local {
            install_on(run, *host, directory, binaries.as_ref()).await?;
        }
        try_join_all(
            remote
                .iter()
                .map(|(host, directory, _)| install_on(run, *host, directory, binaries.as_ref())),
        )
        .await?;
    }
    Ok(())
}

async fn install_on(
    run: &Run,
    host: &dyn Host,
    mongo_dir: &str,
    binaries: Option<&Binaries>,
) -> Result<()> {
    let shell = |command: Command, blame| async move {
        host.check(&command.env("MONGO_DIR", mongo_dir), blame, run.cancel())
            .await
    };
    let Some(Binaries { path, digest }) = binaries else {
        return shell(Command::new(UNLINK), Blame::Infrastructure)
            .await
            .map(drop);
    };
    let store = match host.is_local() {
        true => cache(run).join(digest).to_string_lossy().into_owned(),
        false => format!("{}/.perflane/binaries/{digest}", host.home()),
    };
    let in_store = |script: &str| Command::new(script).env("STORE", &store);
    let probe = format!(
        r#"if [ -d "$STORE" ]; then touch "$STORE"; echo cached; fi
find "${{STORE%/*}}" -mindepth 1 -maxdepth 1 -mmin +{} -exec rm -rf {{}} + 2>/dev/null || true"#,
        KEEP.as_secs() / 60
    );
    let cached = shell(in_store(&probe), Blame::Infrastructure)
        .await?
        .contains("cached");
    if !cached && path.is_dir() {
        let draft = format!("{store}.{}", rand::random::<u32>());
        for program in programs(path).or_infrastructure(path.display())? {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            match host.is_local() {
                // A link, since a program may find its libraries relative to where it lies.
                true => {
                    let link = r#"mkdir -p "$DRAFT/bin" && ln -s "$PROGRAM" "$DRAFT/bin/""#;
                    let link = Command::new(link)
                        .env("DRAFT", &draft)
                        .env("PROGRAM", program.to_string_lossy());
                    shell(link, Blame::Infrastructure).await?;
                }
                false => {
                    host.upload(&program, &format!("{draft}/bin/{name}"))
                        .await?
                }
            }
        }
        let finish =
            r#"mv -T "$DRAFT" "$STORE" 2>/dev/null || { rm -rf "$DRAFT"; [ -d "$STORE" ]; }"#;
        shell(in_store(finish).env("DRAFT", draft), Blame::Infrastructure).await?;
    } else if !cached {
        let mut unpack = in_store(UNPACK).env("ARCHIVE", path.to_string_lossy());
        if !host.is_local() {
            let copy = format!("{store}.{}.tar", rand::random::<u32>());
            host.upload(path, &copy).await?;
            unpack = in_store(&format!("{UNPACK}rm \"$ARCHIVE\"")).env("ARCHIVE", copy);
        }
        let unpacked = shell(unpack, Blame::Input).await;
        unpacked.map_err(|error| error.within("cannot unpack mongodb_binary_archive"))?;
    }
    shell(in_store(LINK), Blame::Infrastructure).await.map(drop)
}

fn cache(run: &Run) -> PathBuf {
    run.context.cache().join("binaries")
}

/// MongoDB's programs in a directory.
fn programs(directory: &Path) -> io::Result<Vec<PathBuf>> {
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

async fn obtain(run: &Run, source: &str) -> Result<Option<Binaries>> {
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
    fs::create_dir_all(cache).or_infrastructure(&doing)?;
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

/// Marks a cached file as used, and tells whether it is there.
fn touch(path: &Path) -> bool {
    File::open(path)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .is_ok()
}

fn with_causes(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", with_causes(cause)),
        None => error.to_string(),
    }
}
