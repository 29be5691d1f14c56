//! Turns a `bootstrap.yml` into a work directory: by hand, or pinned for a worker to lay out later.

mod local;
mod pin;
mod plan;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use perflane_formats::yaml::{self, Node};
use perflane_formats::{Error as FileError, text};
use serde::{Deserialize, Serialize};

pub use local::ready_for_local;
pub use pin::{PinnedTask, pin, pin_cluster};
use plan::{Plan, Repo};

use crate::config::library::{self, Library, LibraryFile};
use crate::config::{self, Config, ConfigError, DEFAULTS};

const BOOTSTRAP: &str = "bootstrap.yml";
const RECORD: &str = "bootstrap.out.yml";
/// Holds the work directory's copy of each source of `upload_repo_files`.
const REPO_FILES: &str = "repo_files";
const FORMAT: u32 = 1;

/// The contents of `bootstrap.out.yml`: for each file that was laid out, what it was made from.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    format: u32,
    files: BTreeMap<String, String>,
}

impl Record {
    fn read(dir: &Path) -> Result<Self, FileError> {
        if !dir.join(RECORD).exists() {
            return Ok(Self::default());
        }
        read(&dir.join(RECORD))?
            .get("out")
            .map_or_else(|| Ok(Self::default()), Node::to)
    }

    fn to_yaml(files: BTreeMap<String, String>) -> Result<String, FileError> {
        Ok(Node::map([(
            "out",
            Node::from_serialize(&Self {
                format: FORMAT,
                files,
            })?,
        )])
        .to_yaml())
    }
}

fn read(path: &Path) -> Result<Node, FileError> {
    config::parse_file(
        &text::read_bytes(path, yaml::MAX_BYTES as u64)?,
        &path.display().to_string(),
    )
}

/// The bootstrap stage: gives `dir` every file that its `bootstrap.yml` asks for.
///
/// `file` is a bootstrap file to copy in first. The stage can be run again: a file that is already
/// there is kept, edits included, unless `bootstrap.yml` now asks for a different one. Then the old
/// file is saved as `<name>.bak`.
pub fn run(dir: &Path, library: &Library, file: Option<&Path>) -> Result<(), ConfigError> {
    if let Some(file) = file {
        adopt(dir, file)?;
    }
    let bootstrap = read(&dir.join(BOOTSTRAP))?;
    ConfigError::unless_empty(config::check_file(BOOTSTRAP, &bootstrap))?;
    let before = Record::read(dir)?.files;
    let plan = Plan::new(&bootstrap, &Config::load(dir, library, None)?)?;
    let (mut changes, mut record) = (Vec::new(), BTreeMap::new());
    for choice in plan.choices {
        let path = dir.join(&choice.file);
        let unchanged = before
            .get(&choice.file)
            .map_or(!choice.is_inline(), |label| *label == choice.label);
        if !(unchanged && path.exists()) {
            changes.push((path, choice.contents(library)?.map(|(text, _)| text)));
        }
        record.insert(choice.file, choice.label);
    }
    if !dir.join(DEFAULTS).exists() {
        for (name, file) in library.defaults()? {
            changes.push((dir.join(name), Some(file.text()?)));
        }
    }
    changes
        .into_iter()
        .try_for_each(|(path, text)| replace(&path, text.as_deref()))?;
    config::write_file(&dir.join(RECORD), Record::to_yaml(record)?.as_bytes())?;
    copy_repo_files(&Config::load(dir, library, None)?, library)
}

fn adopt(dir: &Path, file: &Path) -> Result<(), ConfigError> {
    let (target, new) = (dir.join(BOOTSTRAP), text::read(file)?);
    if !target.exists() {
        return config::write_file(&target, new.as_bytes());
    }
    if text::read(&target)? != new {
        let cause = format!(
            "this differs from {}; remove it or choose another directory",
            file.display()
        );
        return Err(FileError::new(target.display(), cause).into());
    }
    Ok(())
}

fn replace(path: &Path, text: Option<&str>) -> Result<(), ConfigError> {
    if path.exists() && text != text::read(path).ok().as_deref() {
        let mut backups =
            (0..).map(|n| path.with_extension(format!("yml{}", ".bak".repeat(n + 1))));
        let backup = backups.find(|backup| !backup.exists()).unwrap_or_default();
        tracing::info!("keeping the old {} as {}", path.display(), backup.display());
        fs::rename(path, &backup).map_err(|error| ConfigError::write(&backup, error))?;
    }
    text.map_or(Ok(()), |text| config::write_file(path, text.as_bytes()))
}

fn copy_repo_files(config: &Config, library: &Library) -> Result<(), ConfigError> {
    let folder = config.dir().join(REPO_FILES);
    let repo = Repo::gather(config, library, |source| folder.join(source).exists())?;
    repo.warnings
        .iter()
        .for_each(|warning| tracing::warn!("{warning}"));
    repo.files.iter().try_for_each(|(path, file)| {
        write_with_mode(&folder.join(path), &file.bytes, file.executable)
    })
}

fn write_with_mode(path: &Path, bytes: &[u8], executable: bool) -> Result<(), ConfigError> {
    config::write_file(path, bytes)?;
    if executable {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))
            .map_err(|error| ConfigError::write(path, error))?;
    }
    Ok(())
}

/// The file or directory on this machine that a `source` of `upload_repo_files` names.
///
/// It is the work directory's own copy, which is made now if bootstrap did not make it.
pub fn repo_file(dir: &Path, library: &Library, source: &str) -> Result<PathBuf, ConfigError> {
    let folder = dir.join(REPO_FILES);
    let copy = folder.join(library::inside(source)?);
    if !copy.exists() {
        let files = library.repo_files(source)?;
        if files.is_empty() {
            return Err(FileError::new(
                source,
                format!("there is no such file in {REPO_FILES}/ or in the library"),
            )
            .into());
        }
        for (
            path,
            LibraryFile {
                bytes, executable, ..
            },
        ) in files
        {
            write_with_mode(&folder.join(path), &bytes, executable)?;
        }
    }
    Ok(copy)
}
