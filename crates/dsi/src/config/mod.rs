//! The configuration of one work directory: layered YAML files and their `${references}`.
//!
//! Files are layered when they are loaded. References are followed only when a value is read, so
//! one that cannot be resolved yet is no error until then.

pub mod bootstrap;
mod error;
pub(crate) mod instances;
mod layer;
pub mod library;
mod load;
pub(crate) mod options;
pub mod redact;
mod resolve;
pub(crate) mod service_setup;
mod shorthands;
mod template;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;
mod validate;

use std::path::{Path, PathBuf};

use perflane_formats::yaml::Node;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use error::{ConfigError, Source};
pub(crate) use load::{Files, parse_file};
use resolve::{Resolver, View};
pub use template::{escape, escape_node};
pub(crate) use validate::check_file;

pub use crate::base::released::MODULES;
use crate::base::stage::SERVICE_SETUP;
use crate::config::library::Library;

/// Every top-level key, each supplied by `<module>.yml`.
pub(crate) fn all_modules() -> impl Iterator<Item = &'static str> {
    MODULES.into_iter().chain([SERVICE_SETUP])
}

/// The shipped defaults.
pub(crate) const DEFAULTS: &str = "defaults.yml";
/// The `defaults.yml` of a user's library, which lies over the shipped one.
pub(crate) const SITE_DEFAULTS: &str = "site_defaults.yml";
pub(crate) const OVERRIDES: &str = "overrides.yml";
pub(crate) const SECRETS: &str = "runtime_secret.yml";

/// The loaded files of a work directory. Clones are cheap.
///
/// Paths are dotted, from the root: `test_control.run.0.id`. Except in [`Config::get`], a key
/// that is null counts as absent.
#[derive(Clone)]
pub struct Config {
    dir: PathBuf,
    files: Files,
    /// The layered files, where references look.
    root: Node,
    /// What callers read: the same, less the `run` entries that `test_control.only` leaves out.
    selected: Node,
}

impl std::fmt::Debug for Config {
    // The values are left out, because they include secrets.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config")
            .field("dir", &self.dir)
            .finish_non_exhaustive()
    }
}

impl Config {
    /// Loads and checks every file of `dir`.
    ///
    /// `library` gives the defaults if the directory has none of its own. `secrets` is a file
    /// elsewhere that lies over `runtime_secret.yml`.
    pub fn load(
        dir: &Path,
        library: &Library,
        secrets: Option<&Path>,
    ) -> Result<Self, ConfigError> {
        Self::from_files(dir, Files::read(dir, library, secrets, None)?)
    }

    pub(crate) fn from_files(dir: &Path, files: Files) -> Result<Self, ConfigError> {
        let root = files.layered();
        let mut config = Self {
            dir: dir.to_owned(),
            files,
            selected: root.clone(),
            root,
        };
        config.select_runs()?;
        Ok(config)
    }

    /// The work directory.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Every module's settings as they were written: layered, with their references unresolved, and
    /// without `runtime_secret`.
    pub fn as_written(&self) -> Node {
        let mut root = self.root.clone();
        root.remove("runtime_secret");
        root
    }

    /// Whether the task declares services of its own.
    pub(crate) fn has_service_setup(&self) -> bool {
        self.files.have_service_setup()
    }

    /// Whether the work directory has `<module>.yml`.
    pub(crate) fn has_file(&self, module: &str) -> bool {
        self.files.have_module(module)
    }

    /// The value at `path` with every reference in it resolved. A missing key is an error.
    pub fn get(&self, path: &str) -> Result<Node, ConfigError> {
        let mut resolver = Resolver::new(&self.root);
        let view = resolver.find(&self.selected, path)?;
        resolver.whole(view, path)
    }

    /// The resolved value at `path`, if there is one.
    pub fn find(&self, path: &str) -> Result<Option<Node>, ConfigError> {
        self.with_view(path, |resolver, view| resolver.whole(view, path))
    }

    /// Like [`Config::find`], but text whose references cannot be resolved stays as it was written.
    pub fn find_partial(&self, path: &str) -> Result<Option<Node>, ConfigError> {
        self.with_view(path, |resolver, view| resolver.partial(view, path))
    }

    /// The value at `path` as a `T`; see [`Node::to`].
    pub fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T, ConfigError> {
        typed(&self.get(path)?, path)
    }

    /// The value at `path` as a `T`, if there is one.
    pub fn read_opt<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ConfigError> {
        self.find(path)?.map(|node| typed(&node, path)).transpose()
    }

    /// Whether `path` has a value. What lies below it is not resolved.
    pub fn has(&self, path: &str) -> Result<bool, ConfigError> {
        Ok(self.with_view(path, |_, _| Ok(()))?.is_some())
    }

    /// The keys of the map at `path` in file order, none if it is absent. Its values are not
    /// resolved.
    pub fn keys(&self, path: &str) -> Result<Vec<String>, ConfigError> {
        let keys = self.with_view(path, |resolver, view| match view.top().as_map() {
            Some(_) => Ok(resolver.keys(&view)),
            None => Err(mismatch(view.top(), path, "a map")),
        });
        Ok(keys?.unwrap_or_default())
    }

    /// The length of the list at `path`, 0 if it is absent. Its items are not resolved.
    pub fn len(&self, path: &str) -> Result<usize, ConfigError> {
        let length = self.with_view(path, |_, view| {
            view.top()
                .as_list()
                .map(<[Node]>::len)
                .ok_or_else(|| mismatch(view.top(), path, "a list"))
        });
        Ok(length?.unwrap_or_default())
    }

    /// Where the value at `path` is written.
    pub fn source(&self, path: &str) -> Option<Source> {
        let view = Resolver::new(&self.root).find(&self.selected, path).ok()?;
        Some(Source::of(path, view.top()))
    }

    /// Where the value at `path` is written, then where each reference that it uses leads.
    pub fn explain(&self, path: &str) -> Result<Vec<Source>, ConfigError> {
        let mut resolver = Resolver::new(&self.root);
        let view = resolver.find(&self.selected, path)?;
        resolver.record(Source::of(path, view.top()));
        resolver.whole(view, path)?;
        Ok(resolver.recorded())
    }

    /// An error about `path` that names its file and line, or those of the nearest key above it.
    pub fn error(&self, path: &str, cause: impl std::fmt::Display) -> ConfigError {
        let ancestors = std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0));
        let mut views =
            ancestors.filter_map(|path| Resolver::new(&self.root).find(&self.selected, path).ok());
        let node = views
            .next()
            .map(|view| view.top().clone())
            .unwrap_or_default();
        node.error(format!("`{path}`: {cause}")).into()
    }

    /// Applies the rules for ids to the resolved values of `module`, as a stage does when it
    /// starts.
    pub fn check_ids(&self, module: &str) -> Result<(), ConfigError> {
        let mut resolved = self.find_partial(module)?.unwrap_or_default();
        resolved.remove("out");
        validate::check_ids(&resolved)
    }

    /// Saves `out` as `<module>.out` and returns the configuration that includes it.
    ///
    /// Its text is escaped, so it reads back as given.
    pub fn write_out<T: Serialize + ?Sized>(
        &self,
        module: &str,
        out: &T,
    ) -> Result<Self, ConfigError> {
        let name = format!("{module}.out.yml");
        let text = Node::map([("out", escape_node(&Node::from_serialize(out)?))]).to_yaml();
        write_file(&self.dir.join(&name), text.as_bytes())?;
        let mut files = self.files.clone();
        files.add(&name, parse_file(text.as_bytes(), &name)?);
        Self::from_files(&self.dir, files)
    }

    fn with_view<T>(
        &self,
        path: &str,
        then: impl FnOnce(&mut Resolver<'_>, View) -> Result<T, ConfigError>,
    ) -> Result<Option<T>, ConfigError> {
        let mut resolver = Resolver::new(&self.root);
        let view = match resolver.find(&self.selected, path) {
            Err(ConfigError::Missing { .. }) => return Ok(None),
            found => resolver.follow(found?, path)?,
        };
        if view.top().is_null() {
            Ok(None)
        } else {
            then(&mut resolver, view).map(Some)
        }
    }

    /// Hides the `run` entries that `test_control.only` does not list. References still see them
    /// all, so an index into `run` stays valid.
    fn select_runs(&mut self) -> Result<(), ConfigError> {
        let Some(only) = self.read_opt::<Vec<String>>("test_control.only")? else {
            return Ok(());
        };
        let ids = self.run_ids()?;
        if let Some(unknown) = only.iter().find(|id| !ids.contains(id)) {
            let hint = perflane_formats::did_you_mean(unknown, &ids);
            return Err(self.error(
                "test_control.only",
                format!("no `run` entry has the id `{unknown}`{hint}"),
            ));
        }
        let entries = self
            .with_view("test_control.run", |_, view| Ok(view.top().clone()))?
            .unwrap_or_default();
        let kept = entries
            .items()
            .iter()
            .zip(&ids)
            .filter(|(_, id)| only.contains(id));
        let kept = Node::list(kept.map(|(entry, _)| entry.clone())).placed_at(&entries);
        self.selected.set("test_control.run", kept);
        Ok(())
    }

    /// The id of each entry of `test_control.run`.
    pub fn run_ids(&self) -> Result<Vec<String>, ConfigError> {
        let id = |index| {
            let entry = format!("test_control.run.{index}");
            self.read_opt(&format!("{entry}.id"))?
                .ok_or_else(|| self.error(&entry, "a `run` entry needs an `id`"))
        };
        (0..self.len("test_control.run")?).map(id).collect()
    }
}

fn typed<T: DeserializeOwned>(node: &Node, path: &str) -> Result<T, ConfigError> {
    node.to().map_err(|error| ConfigError::Value {
        path: path.to_owned(),
        error,
    })
}

fn mismatch(node: &Node, path: &str, expected: &str) -> ConfigError {
    let error = node.error(format!("expected {expected}, found {}", node.describe()));
    ConfigError::Value {
        path: path.to_owned(),
        error,
    }
}

/// Writes a file and the directories above it. A reader sees the old contents or the new, never
/// part.
pub(crate) fn write_file(path: &Path, contents: &[u8]) -> Result<(), ConfigError> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(".tmp");
    path.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| std::fs::write(&draft, contents))
        .and_then(|()| std::fs::rename(&draft, path))
        .map_err(|error| ConfigError::write(path, error))
}
