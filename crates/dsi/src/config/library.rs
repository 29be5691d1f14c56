//! The library of configuration files: the built-in one, with a user's directory layered over it.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use include_dir::Dir;
use perflane_formats::yaml::{self, Node};
use perflane_formats::{Error as FileError, did_you_mean, text};

pub use crate::base::released::LIBRARY_MODULES;
use crate::base::stage::SERVICE_SETUP;
use crate::config::{self, DEFAULTS, SITE_DEFAULTS};

/// The modules whose file `bootstrap.yml` picks by name.
pub fn modules() -> impl Iterator<Item = &'static str> {
    LIBRARY_MODULES.into_iter().chain([SERVICE_SETUP])
}

/// Where library files come from. A user's file hides the built-in one of the same path.
#[derive(Clone)]
pub struct Library {
    built_in: &'static Dir<'static>,
    user: Option<PathBuf>,
}

impl std::fmt::Debug for Library {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Library")
            .field("user", &self.user)
            .finish_non_exhaustive()
    }
}

/// One file of a library.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LibraryFile {
    /// The name for messages: a path on disk, or one that begins with `configurations/`.
    pub name: String,
    pub bytes: Vec<u8>,
    pub executable: bool,
}

impl LibraryFile {
    pub fn text(&self) -> Result<String, FileError> {
        text::decode(&self.bytes, &self.name)
    }

    pub(crate) fn parse(&self) -> Result<Node, FileError> {
        config::parse_file(&self.bytes, &self.name)
    }

    fn from_disk(path: &Path) -> Result<Self, FileError> {
        Ok(Self {
            name: path.display().to_string(),
            bytes: text::read_bytes(path, yaml::MAX_BYTES as u64)?,
            executable: path
                .metadata()
                .is_ok_and(|file| file.permissions().mode() & 0o100 != 0),
        })
    }
}

impl Library {
    /// A library that holds nothing, for work directories that are complete.
    pub fn empty() -> Self {
        static NOTHING: Dir<'static> = Dir::new("", &[]);
        Self {
            built_in: &NOTHING,
            user: None,
        }
    }

    /// `user` is a directory laid out like `configurations/`.
    pub fn new(built_in: &'static Dir<'static>, user: Option<&Path>) -> Result<Self, FileError> {
        let user = user.map(|dir| match dir.canonicalize() {
            Ok(dir) if dir.is_dir() => Ok(dir),
            Ok(_) => Err(FileError::new(
                dir.display(),
                "a library of configurations must be a directory",
            )),
            Err(error) => Err(FileError::new(
                dir.display(),
                format!("cannot open the library of configurations: {error}"),
            )),
        });
        Ok(Self {
            built_in,
            user: user.transpose()?,
        })
    }

    /// The file at a path within the library, such as `builds/quickstart.yml`.
    pub fn read(&self, path: &str) -> Result<Option<LibraryFile>, FileError> {
        let path = inside(path)?;
        match self
            .user
            .as_ref()
            .map(|dir| dir.join(&path))
            .filter(|path| path.is_file())
        {
            Some(path) => LibraryFile::from_disk(&path).map(Some),
            None => Ok(self.read_built_in(&path)),
        }
    }

    fn read_built_in(&self, path: &Path) -> Option<LibraryFile> {
        let bytes = self.built_in.get_file(path)?.contents();
        Some(LibraryFile {
            name: format!("configurations/{}", path.display()),
            bytes: bytes.to_vec(),
            // Embedded files have no permissions, so a script is known by its first line.
            executable: bytes.starts_with(b"#!"),
        })
    }

    /// The names that `bootstrap.yml` may give for `module`, sorted.
    pub fn names(&self, module: &str) -> Vec<String> {
        self.stems(module, &format!("{module}."))
    }

    /// The names of the files in `builds/`, sorted.
    pub fn builds(&self) -> Vec<String> {
        self.stems("builds", "")
    }

    /// `builds/<name>.yml`.
    pub fn build(&self, name: &str) -> Result<LibraryFile, FileError> {
        let path = format!("builds/{name}.yml");
        self.read(&path)?
            .ok_or_else(|| FileError::new(path, unknown("build", name, &self.builds())))
    }

    /// The file of `module` that `name`, a node of `bootstrap.yml`, asks for.
    pub(crate) fn module(&self, module: &str, name: &Node) -> Result<LibraryFile, FileError> {
        let Some(text) = name.text() else {
            return Err(name.error(format!(
                "`{module}`: expected a library name or a map, found {}",
                name.describe()
            )));
        };
        let file = self
            .read(&format!("{module}/{module}.{text}.yml"))
            .map_err(|error| name.error(error))?;
        file.ok_or_else(|| name.error(unknown(module, &text, &self.names(module))))
    }

    /// The files of defaults, by their name in a work directory. Here the user's adds to the
    /// built-in.
    pub(crate) fn defaults(&self) -> Result<Vec<(&'static str, LibraryFile)>, FileError> {
        let mut files = Vec::from_iter(
            self.read_built_in(Path::new(DEFAULTS))
                .map(|file| (DEFAULTS, file)),
        );
        if let Some(path) = self
            .user
            .as_ref()
            .map(|dir| dir.join(DEFAULTS))
            .filter(|path| path.is_file())
        {
            files.push((SITE_DEFAULTS, LibraryFile::from_disk(&path)?));
        }
        Ok(files)
    }

    /// The file that a `source` of `upload_repo_files` names, or all files under it, each with its
    /// path spelt as `source` is.
    ///
    /// DSI's sources start one level above its library, so `configurations/` is the library itself,
    /// and `bin/` may be the directory beside it.
    pub fn repo_files(&self, source: &str) -> Result<Vec<(PathBuf, LibraryFile)>, FileError> {
        let source = inside(source)?;
        let within = source.strip_prefix("configurations").unwrap_or(&source);
        let spelt = |path: &Path| {
            source
                .components()
                .chain(path.components().skip(within.components().count()))
                .collect()
        };
        let beside = self.user.as_deref().and_then(Path::parent);
        if let Some(tree) =
            beside.filter(|tree| source.starts_with("bin") && tree.join(&source).exists())
        {
            let read =
                |path: PathBuf| Ok((spelt(&path), LibraryFile::from_disk(&tree.join(&path))?));
            return files_on_disk(tree, &source).map(read).collect();
        }
        let read = |path: &PathBuf| {
            Some(
                self.read(&path.to_string_lossy())
                    .transpose()?
                    .map(|file| (spelt(path), file)),
            )
        };
        self.files_under(within).iter().filter_map(read).collect()
    }

    fn stems(&self, folder: &str, prefix: &str) -> Vec<String> {
        let stem = |path: &PathBuf| {
            let name = path.strip_prefix(folder).ok()?.to_str()?;
            Some(name.strip_prefix(prefix)?.strip_suffix(".yml")?.to_owned())
        };
        let stems: BTreeSet<_> = self
            .files_under(Path::new(folder))
            .iter()
            .filter_map(stem)
            .collect();
        stems.into_iter().collect()
    }

    fn files_under(&self, top: &Path) -> BTreeSet<PathBuf> {
        let mut paths: BTreeSet<_> = self
            .user
            .iter()
            .flat_map(|dir| files_on_disk(dir, top))
            .collect();
        let mut folders = vec![self.built_in];
        while let Some(folder) = folders.pop() {
            folders.extend(folder.dirs());
            paths.extend(
                folder
                    .files()
                    .map(|file| file.path().to_owned())
                    .filter(|path| path.starts_with(top)),
            );
        }
        paths
    }
}

/// The files at or under `root/top`, relative to `root`.
fn files_on_disk<'a>(root: &'a Path, top: &Path) -> impl Iterator<Item = PathBuf> + use<'a> {
    let entries = walkdir::WalkDir::new(root.join(top))
        .sort_by_file_name()
        .into_iter()
        .flatten();
    entries
        .filter(|entry| entry.path().is_file())
        .filter_map(move |entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()))
}

/// `path` without its `.` parts, if it cannot lead out of the directory that it is joined to.
pub(crate) fn inside(path: &str) -> Result<PathBuf, FileError> {
    let parts = Path::new(path)
        .components()
        .filter(|part| *part != Component::CurDir);
    let tidy: PathBuf = parts.collect();
    if tidy.as_os_str().is_empty()
        || !tidy
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
    {
        return Err(FileError::new(
            path,
            "a path in the library must be relative and free of `..`",
        ));
    }
    Ok(tidy)
}

fn unknown(kind: &str, name: &str, known: &[String]) -> String {
    let hint = match did_you_mean(name, known) {
        hint if hint.is_empty() && !known.is_empty() => format!("; it has {}", known.join(", ")),
        hint => hint,
    };
    format!("the library has no {kind} named `{name}`{hint}")
}

/// The library that ships, with `user` over it.
#[cfg(test)]
pub(crate) fn shipped(user: Option<&Path>) -> Library {
    static SHIPPED: Dir<'static> =
        include_dir::include_dir!("$CARGO_MANIFEST_DIR/../../configurations");
    Library::new(&SHIPPED, user).unwrap()
}
