//! Decides what a bootstrap map asks of the library.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use perflane_formats::yaml::Node;
use sha2::{Digest, Sha256};

use crate::config::library::{self, Library, LibraryFile};
use crate::config::{Config, ConfigError, OVERRIDES};

/// The files that a bootstrap map chooses.
pub(super) struct Plan {
    pub(super) choices: Vec<Choice>,
}

/// One file of the work directory and where it comes from.
pub(super) struct Choice {
    pub(super) file: String,
    /// Changes whenever the file should: the library name, or a digest of the inline map.
    pub(super) label: String,
    pub(super) module: &'static str,
    /// A library name, a map, or null for no file.
    value: Node,
    /// The name is only a default, which the library need not have.
    optional: bool,
}

impl Plan {
    /// `config` holds the bootstrap map over its defaults, for names that are left out or are
    /// references.
    pub(super) fn new(bootstrap: &Node, config: &Config) -> Result<Self, ConfigError> {
        let mut choices = Vec::new();
        for module in library::modules() {
            let value = match bootstrap.get(module) {
                Some(inline) if inline.as_map().is_some() => inline.clone(),
                _ => config
                    .find(&format!("bootstrap.{module}"))?
                    .unwrap_or_default(),
            };
            choices.push(Choice::new(
                format!("{module}.yml"),
                module,
                value,
                bootstrap.get(module).is_none(),
            ));
        }
        let overrides = bootstrap.get("overrides").cloned().unwrap_or_default();
        if !overrides.is_null() && overrides.as_map().is_none() {
            return Err(overrides
                .error(format!(
                    "`overrides`: expected a map, found {}",
                    overrides.describe()
                ))
                .into());
        }
        if let Some(owner) = overrides.at("infrastructure_provisioning.tfvars.tags.owner")
            && owner.as_str() == Some("your.username")
        {
            return Err(owner
                .error("replace the example owner `your.username` with your own name")
                .into());
        }
        let overrides = if overrides.entries().next().is_some() {
            overrides
        } else {
            Node::null()
        };
        choices.push(Choice::new(
            OVERRIDES.to_owned(),
            "overrides",
            overrides,
            false,
        ));
        Ok(Self { choices })
    }
}

impl Choice {
    fn new(file: String, module: &'static str, value: Node, optional: bool) -> Self {
        let label = match value.as_map() {
            Some(_) => format!("inline-{}", digest(value.to_yaml().as_bytes())),
            None => value
                .text()
                .filter(|_| !value.is_null())
                .unwrap_or_default(),
        };
        Self {
            file,
            label,
            module,
            value,
            optional,
        }
    }

    pub(super) fn is_inline(&self) -> bool {
        self.value.as_map().is_some()
    }

    /// The file as text and as a tree whose lines are those of its origin; nothing if there is to
    /// be none.
    pub(super) fn contents(
        &self,
        library: &Library,
    ) -> Result<Option<(String, Node)>, ConfigError> {
        if self.is_inline() {
            return Ok(Some((self.value.to_yaml(), self.value.clone())));
        }
        if self.value.is_null()
            || (self.optional && !library.names(self.module).contains(&self.label))
        {
            return Ok(None);
        }
        let file = library.module(self.module, &self.value)?;
        Ok(Some((file.text()?, file.parse()?)))
    }
}

pub(super) fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

/// The library files that a task's `upload_repo_files` commands name.
#[derive(Default)]
pub(super) struct Repo {
    pub(super) files: BTreeMap<PathBuf, LibraryFile>,
    /// Sources that the library lacks. Their hooks may never run, so they are no error yet.
    pub(super) warnings: Vec<String>,
}

impl Repo {
    pub(super) fn gather(
        config: &Config,
        library: &Library,
        present: impl Fn(&Path) -> bool,
    ) -> Result<Self, ConfigError> {
        let mut repo = Self::default();
        for module in library::modules() {
            let tree = config.find_partial(module)?.unwrap_or_default();
            for (source, node) in repo_sources(&tree)
                .into_iter()
                .filter(|(source, _)| !present(Path::new(source)))
            {
                let files = library
                    .repo_files(source)
                    .map_err(|error| node.error(error))?;
                if files.is_empty() {
                    repo.warnings.push(
                        node.error(format!("the library has no file `{source}` to upload"))
                            .to_string(),
                    );
                }
                repo.files.extend(files);
            }
        }
        repo.warnings.dedup();
        Ok(repo)
    }
}

/// Each resolved `source` of an `upload_repo_files` command in `tree`.
pub(super) fn repo_sources(tree: &Node) -> Vec<(&str, &Node)> {
    let uploads = tree
        .get("upload_repo_files")
        .map(Node::items)
        .unwrap_or_default();
    let sources = uploads.iter().filter_map(|upload| upload.get("source"));
    let own = sources
        .filter_map(|node| Some((node.as_str().filter(|source| !source.contains("${"))?, node)));
    let children = tree.entries().map(|(_, value)| value).chain(tree.items());
    own.chain(children.flat_map(repo_sources)).collect()
}
