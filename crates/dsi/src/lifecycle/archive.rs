//! Packing a work directory, with its secrets kept out.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use walkdir::{DirEntry, WalkDir};

use crate::base::error::{OrBlame, Result};
use crate::config::redact::Redactor;
use crate::config::{Config, SECRETS};
use crate::provider::context::{Context, absolute};
use crate::runtime::task_run::blocking;

/// Names that are left out wherever they occur: secrets, caches and the history of checkouts.
const LEFT_OUT: [&str; 4] = [SECRETS, ".perflane", ".git", ".ssh"];

/// Writes `work_dir` to `target` as a `.tar.gz` whose paths are relative to it.
///
/// `runtime_secret.yml` and private keys are left out, and secrets in text files are masked.
pub async fn pack(context: &Context, work_dir: &Path, target: &Path) -> Result<()> {
    let (context, dir, target) = (context.clone(), absolute(work_dir), absolute(target));
    blocking(move || {
        // A directory is packed even if its files are what went wrong.
        let redactor = match context.config(&dir) {
            Ok(config) => Redactor::for_config(&config),
            Err(_) => {
                let own = Some(dir.join(SECRETS)).filter(|file| file.exists());
                redactor_for_secrets(&context, context.secrets_file.as_deref().or(own.as_deref()))?
            }
        };
        let skipped = [
            Some(target.clone()),
            Some(context.cache()),
            context.secrets_file.as_deref().map(absolute),
        ];
        let wanted = |entry: &DirEntry| {
            entry.depth() == 0
                || !(LEFT_OUT.iter().any(|name| entry.file_name() == *name)
                    || skipped.iter().flatten().any(|path| path == entry.path()))
        };
        write(&dir, &target, wanted, &redactor).or_infrastructure(format!(
            "cannot pack {} into {}",
            dir.display(),
            target.display()
        ))
    })
    .await
}

/// A redactor that knows the secrets of one file, and no work directory.
pub(crate) fn redactor_for_secrets(context: &Context, secrets: Option<&Path>) -> Result<Redactor> {
    let empty = tempfile::tempdir().or_infrastructure("cannot make a temporary directory")?;
    Ok(Redactor::for_config(&Config::load(
        empty.path(),
        &context.library,
        secrets,
    )?))
}

fn write(
    dir: &Path,
    target: &Path,
    wanted: impl Fn(&DirEntry) -> bool,
    redactor: &Redactor,
) -> io::Result<()> {
    let place = target.parent().unwrap_or(dir);
    fs::create_dir_all(place)?;
    let mut archive = tar::Builder::new(GzEncoder::new(
        BufWriter::new(File::create(target)?),
        Compression::fast(),
    ));
    archive.follow_symlinks(false);
    let mut spool = tempfile::tempfile_in(place)?;
    for entry in WalkDir::new(dir)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(wanted)
        .skip(1)
    {
        let entry = entry?;
        let name = entry.path().strip_prefix(dir).map_err(io::Error::other)?;
        if entry.file_type().is_file() {
            append_file(&mut archive, entry.path(), name, redactor, &mut spool)?;
        } else if entry.file_type().is_dir() || entry.file_type().is_symlink() {
            archive.append_path_with_name(entry.path(), name)?;
        }
    }
    archive.into_inner()?.finish()?.flush()
}

fn append_file(
    archive: &mut tar::Builder<impl Write>,
    path: &Path,
    name: &Path,
    redactor: &Redactor,
    spool: &mut File,
) -> io::Result<()> {
    let mut file = File::open(path)?;
    let mut header = tar::Header::new_gnu();
    header.set_metadata(&file.metadata()?);
    let mut start = Vec::new();
    (&file).take(16 << 10).read_to_end(&mut start)?;
    file.rewind()?;
    // A stray zero byte in a log does not make it binary.
    if start.iter().filter(|byte| **byte < 7).count() * 100 > start.len().max(200) {
        let size = header.size()?;
        return archive.append_data(&mut header, name, file.take(size));
    }
    if is_private_key(&start) {
        return Ok(());
    }
    // The header comes first and holds the size, which masking changes.
    spool.set_len(0)?;
    spool.rewind()?;
    redactor.copy(&mut file, &mut *spool)?;
    header.set_size(spool.stream_position()?);
    spool.rewind()?;
    archive.append_data(&mut header, name, spool)
}

fn is_private_key(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    text.trim_start().starts_with("-----BEGIN ") && text.contains("PRIVATE KEY-----")
}
