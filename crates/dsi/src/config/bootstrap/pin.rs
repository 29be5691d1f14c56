//! A task with its library files fixed at the moment its build is accepted.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use perflane_formats::Error as FileError;
use perflane_formats::yaml::Node;
use serde::{Deserialize, Serialize};

use super::plan::{Plan, Repo, digest, repo_sources};
use super::{BOOTSTRAP, FORMAT, RECORD, REPO_FILES, Record, write_with_mode};
use crate::config::instances::{count_hosts, counts_servers};
use crate::config::library::{self, Library};
use crate::config::service_setup;
use crate::config::{self, Config, ConfigError, Files, OVERRIDES};

/// The format of a task that needs services. A release without them refuses it.
const SERVICES_FORMAT: u32 = 2;
/// Keys that such a release does not know either. A hook entry can be anywhere, even in a script.
const SERVICES_KEYS: [&str; 2] = ["restart_services", "prefer_hosts_file"];

/// Everything that a task's work directory is made from, but for `runtime.yml` and secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedTask {
    format: u32,
    /// By path within the work directory.
    files: BTreeMap<String, PinnedFile>,
    run_ids: Vec<String>,
    hosts: usize,
    hardware: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    on_ec2: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct PinnedFile {
    contents: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    base64: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    executable: bool,
}

impl PinnedFile {
    fn new(bytes: impl Into<Vec<u8>>, executable: bool) -> Self {
        match String::from_utf8(bytes.into()) {
            Ok(contents) => Self {
                contents,
                base64: false,
                executable,
            },
            Err(binary) => Self {
                contents: BASE64.encode(binary.as_bytes()),
                base64: true,
                executable,
            },
        }
    }
}

/// Checks a DSI task and pins its files.
///
/// `bootstrap` is the task's map from a build file, less the build file's own keys (`name`,
/// `timeout` and so on); errors name its lines. `runtime` is the map that [`PinnedTask::write`]
/// will be given.
pub fn pin(library: &Library, bootstrap: &Node, runtime: &Node) -> Result<PinnedTask, ConfigError> {
    let task = pin_files(library, bootstrap, runtime)?;
    if task.run_ids.is_empty() {
        let at = bootstrap.get("test_control").unwrap_or(bootstrap);
        return Err(at
            .error(
                "the task has no tests: it needs a `test_control` with at least one entry in `run`",
            )
            .into());
    }
    Ok(task)
}

/// Like [`pin`], for a plain task that names modules: it gets a cluster and has no `test_control`.
pub fn pin_cluster(
    library: &Library,
    bootstrap: &Node,
    runtime: &Node,
) -> Result<PinnedTask, ConfigError> {
    let mut bootstrap = bootstrap.clone();
    bootstrap.insert("test_control", Node::null());
    pin_files(library, &bootstrap, runtime)
}

fn pin_files(
    library: &Library,
    bootstrap: &Node,
    runtime: &Node,
) -> Result<PinnedTask, ConfigError> {
    let mut draft = Draft::default();
    for (name, file) in library.defaults()? {
        draft.add(name, file.text()?, file.parse()?);
    }
    draft.trees.add("runtime.yml", as_map(runtime));
    draft.trees.add(BOOTSTRAP, bootstrap.clone());
    let plan = Plan::new(bootstrap, &draft.config()?)?;

    // Inline maps move to their own files, so that no setting is in the work directory twice.
    let (mut names, mut record) = (bootstrap.clone(), BTreeMap::new());
    names.remove("overrides");
    for choice in plan.choices {
        let Some((text, tree)) = choice.contents(library)? else {
            continue;
        };
        draft.add(&choice.file, text, tree);
        if choice.file != OVERRIDES {
            if choice.is_inline() {
                names.insert(choice.module, choice.label.as_str());
            }
            record.insert(choice.file, choice.label);
        }
    }
    draft.add(BOOTSTRAP, names.to_yaml(), names);
    draft.files.insert(
        RECORD.to_owned(),
        PinnedFile::new(Record::to_yaml(record)?, false),
    );
    draft.finish(library)
}

fn mentions(files: &BTreeMap<String, PinnedFile>, text: &str) -> bool {
    files.values().any(|file| file.contents.contains(text))
}

fn as_map(runtime: &Node) -> Node {
    if runtime.is_null() {
        Node::empty_map()
    } else {
        runtime.clone()
    }
}

/// A work directory in memory: its files as they will be written, and as trees that keep their
/// origin.
#[derive(Default)]
struct Draft {
    files: BTreeMap<String, PinnedFile>,
    trees: Files,
}

impl Draft {
    fn add(&mut self, name: &str, text: String, tree: Node) {
        self.files
            .insert(name.to_owned(), PinnedFile::new(text, false));
        self.trees.add(name, tree);
    }

    fn config(&self) -> Result<Config, ConfigError> {
        ConfigError::unless_empty(self.trees.faults())?;
        Config::from_files(Path::new(""), self.trees.clone())
    }

    fn finish(mut self, library: &Library) -> Result<PinnedTask, ConfigError> {
        let config = self.config()?;
        library::modules().try_for_each(|module| config.check_ids(module))?;
        service_setup::check(&config)?;
        let repo = Repo::gather(&config, library, |_| false)?;
        let hardware = hardware(&config, &repo)?;
        for (path, file) in repo.files {
            self.files.insert(
                format!("{REPO_FILES}/{}", path.display()),
                PinnedFile::new(file.bytes, file.executable),
            );
        }
        let (run_ids, hosts) = (config.run_ids()?, count_hosts(&config)?);
        let needs_services = config.has_service_setup()
            || counts_servers(&config)?
            || SERVICES_KEYS.iter().any(|key| mentions(&self.files, key));
        Ok(PinnedTask {
            format: match needs_services {
                true => SERVICES_FORMAT,
                false => FORMAT,
            },
            files: self.files,
            run_ids,
            hosts,
            hardware,
            on_ec2: (config.read::<String>("infrastructure_provisioning.provider"))
                .is_ok_and(|p| p == "ec2"),
            warnings: repo.warnings,
        })
    }
}

/// Digests all that provisioning and tuning read: their resolved settings and the files they
/// upload.
fn hardware(config: &Config, repo: &Repo) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    for module in ["infrastructure_provisioning", "system_setup"] {
        let tree = config.find_partial(module)?.unwrap_or_default();
        bytes.extend(sorted(&tree).to_yaml().into_bytes());
        for source in repo_sources(&tree)
            .into_iter()
            .filter_map(|(source, _)| library::inside(source).ok())
        {
            let uploaded = repo
                .files
                .iter()
                .filter(|(path, _)| path.starts_with(&source));
            uploaded.for_each(|(_, file)| bytes.extend(&file.bytes));
        }
    }
    Ok(digest(&bytes))
}

/// Sorts the keys of maps. Maps inside lists are not sorted, as their order is that of a hook's
/// commands.
fn sorted(node: &Node) -> Node {
    match node.as_map() {
        Some(entries) => Node::map(
            entries
                .iter()
                .map(|(key, value)| (key, sorted(value)))
                .collect::<BTreeMap<_, _>>(),
        ),
        None => node.clone(),
    }
}

impl PinnedTask {
    /// The ids of the `run` entries, in order.
    pub fn run_ids(&self) -> &[String] {
        &self.run_ids
    }

    /// How many hosts the task needs, the workload client included.
    pub fn hosts(&self) -> usize {
        self.hosts
    }

    /// A digest that is equal for tasks that can use the same provisioned and tuned hosts.
    pub fn hardware(&self) -> &str {
        &self.hardware
    }

    /// Whether it asks for hosts on EC2.
    pub fn is_on_ec2(&self) -> bool {
        self.on_ec2
    }

    /// Whether it uses `service_setup` or a key that came with it, which earlier releases misread.
    pub fn has_services(&self) -> bool {
        self.format >= SERVICES_FORMAT
    }

    /// Whether any of its files holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        mentions(&self.files, text)
    }

    /// What looks wrong but does not stop the task, each with its file and line.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Lays out a work directory that needs no library. With `only`, just that `run` entry will
    /// run.
    ///
    /// References in `runtime` are expanded, so pass text from outside through [`config::escape`]
    /// first.
    pub fn write(&self, dir: &Path, runtime: &Node, only: Option<&str>) -> Result<(), ConfigError> {
        if self.format > SERVICES_FORMAT {
            let cause = format!(
                "the task was pinned in format {}, by a newer perflane; upgrade this one",
                self.format
            );
            return Err(FileError::new(dir.display(), cause).into());
        }
        for (name, file) in &self.files {
            let bytes = match file.base64 {
                true => BASE64
                    .decode(&file.contents)
                    .map_err(|error| FileError::new(name, error))?,
                false => file.contents.clone().into_bytes(),
            };
            write_with_mode(&dir.join(library::inside(name)?), &bytes, file.executable)?;
        }
        config::write_file(
            &dir.join("runtime.yml"),
            as_map(runtime).to_yaml().as_bytes(),
        )?;
        let Some(id) = only else {
            return Ok(());
        };
        let written = self.files.get(OVERRIDES).map_or("", |file| &file.contents);
        let mut overrides = config::parse_file(written.as_bytes(), OVERRIDES)?;
        overrides.set("test_control.only", Node::list([id]));
        config::write_file(&dir.join(OVERRIDES), overrides.to_yaml().as_bytes())
    }
}
