//! One task of a build file: a DSI bootstrap with a name, or a plain list of tests.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::time::Duration;

use perflane_formats::metric::{MetricRules, Share};
use perflane_formats::results::Format;
use perflane_formats::yaml::Node;
use perflane_formats::{Error, duration};
use perflane_scheduler::Labels;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::check_name;
use crate::records::{ResultsSpec, Script, Task, TaskDetail};

/// The keys of a task or a variant that go into `bootstrap.yml` as they are.
pub(super) const BOOTSTRAP_KEYS: [&str; 11] = [
    "infrastructure_provisioning",
    "system_setup",
    "workload_setup",
    "mongodb_setup",
    "service_setup",
    "test_control",
    "analysis",
    "overrides",
    "platform",
    "storageEngine",
    "production",
];

/// Far above any real name, and below what Linux allows one environment variable.
const LONGEST_TEST_NAME: usize = 64 << 10;

const MOST_RETRIES: u32 = 10;

#[derive(Clone, Debug)]
pub struct TaskSpec {
    pub name: String,
    pub variant: Option<String>,
    pub timeout: Option<Duration>,
    pub env: BTreeMap<String, String>,
    pub skip: Vec<String>,
    pub split: bool,
    /// Its `bootstrap.yml`, if it names any module.
    pub bootstrap: Option<Node>,
    pub plain: Option<Plain>,
    /// Its `results:`, `metrics:`, `profiler`, `requires`, `retries` and `quarantine`.
    pub detail: TaskDetail,
    node: Node,
}

#[derive(Clone, Debug)]
pub struct Plain {
    pub script: Script,
    pub tests: TestSource,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TestSource {
    Listed(Vec<String>),
    File(String),
    Command(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(
    dead_code,
    reason = "bootstrap keys are listed to be allowed and suggested"
)]
struct Written {
    name: String,
    #[serde(default, with = "duration::option")]
    timeout: Option<Duration>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    skip: Vec<String>,
    #[serde(default)]
    split: bool,
    setup: Option<String>,
    cmd: Option<String>,
    tests: Option<Vec<String>>,
    tests_from: Option<String>,
    tests_cmd: Option<String>,
    #[serde(default, with = "duration::option")]
    batch: Option<Duration>,
    junit: Option<String>,
    results: Option<WrittenResults>,
    metrics: Option<MetricRules>,
    profiler: Option<String>,
    requires: Option<IgnoredAny>,
    #[serde(default)]
    retries: u32,
    #[serde(default)]
    quarantine: Vec<String>,
    bootstrap: Option<BTreeMap<String, IgnoredAny>>,
    infrastructure_provisioning: Option<IgnoredAny>,
    system_setup: Option<IgnoredAny>,
    workload_setup: Option<IgnoredAny>,
    mongodb_setup: Option<IgnoredAny>,
    service_setup: Option<IgnoredAny>,
    test_control: Option<IgnoredAny>,
    analysis: Option<IgnoredAny>,
    overrides: Option<IgnoredAny>,
    platform: Option<IgnoredAny>,
    #[serde(rename = "storageEngine")]
    storage_engine: Option<IgnoredAny>,
    production: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenResults {
    format: Format,
    file: Option<String>,
    max_failed: Option<Share>,
}

impl TaskSpec {
    /// `shared` is the `metrics:` at the top of the file.
    pub(super) fn read(node: &Node, shared: Option<&MetricRules>) -> Result<Self, Error> {
        let mut written: Written = node.to()?;
        let results = written.results.take().map(|results| ResultsSpec {
            format: results.format,
            file: results.file,
            max_failed: results.max_failed,
        });
        let metrics = shared.cloned().into_iter().chain(written.metrics.take());
        let metrics = metrics.collect();
        let mut task = Self {
            name: written.name.clone(),
            variant: None,
            timeout: written.timeout,
            env: written.env.clone(),
            skip: written.skip.clone(),
            split: written.split,
            bootstrap: bootstrap_of(node),
            plain: None,
            detail: TaskDetail {
                results,
                metrics,
                profiler: written.profiler.take(),
                requires: requires_of(node)?,
                retries: written.retries,
                quarantine: std::mem::take(&mut written.quarantine),
            },
            node: node.clone(),
        };
        check_name(&task.name).map_err(|rule| task.error("name", format!("`name` {rule}")))?;
        for (key, limit) in [("timeout", written.timeout), ("batch", written.batch)] {
            if limit == Some(Duration::ZERO) {
                return Err(task.error(key, format!("`{key}` must be above 0")));
            }
        }
        if let Some((name, _)) = task.env.iter().find(|(n, v)| !is_variable(n, v)) {
            let cause = format!("`{name}` cannot be an environment variable");
            return Err(task.error(&format!("env.{name}"), cause));
        }
        if (task.detail.profiler.as_ref()).is_some_and(|command| command.trim().is_empty()) {
            return Err(task.error("profiler", "`profiler` needs a command"));
        }
        if task.detail.retries > MOST_RETRIES {
            let cause = format!("`retries` must be at most {MOST_RETRIES}");
            return Err(task.error("retries", cause));
        }
        if (written.junit.as_ref())
            .is_some_and(|path| path.trim().is_empty() || path.contains('\0'))
        {
            return Err(task.error("junit", "`junit` must be a file, a glob or a folder"));
        }
        task.plain = task.read_plain(written)?;
        task.check_results()?;
        Ok(task)
    }

    fn check_results(&self) -> Result<(), Error> {
        let Some(results) = &self.detail.results else {
            return Ok(());
        };
        let is_bad = |file: &str| file.trim().is_empty() || file.contains('\0');
        let cause = match &self.plain {
            None => "`results` needs a `cmd`; a test of `test_control` gives its format as `type`",
            Some(plain) if plain.script.batch.is_some() => {
                "`results` cannot go with `batch`, whose output belongs to no one test"
            }
            Some(_) if results.file.as_deref().is_some_and(is_bad) => {
                "`results.file` must be a path or a glob"
            }
            Some(_) => return Ok(()),
        };
        Err(self.error("results", cause))
    }

    fn read_plain(&self, written: Written) -> Result<Option<Plain>, Error> {
        const NEED_CMD: [&str; 6] = [
            "setup",
            "tests",
            "tests_from",
            "tests_cmd",
            "batch",
            "junit",
        ];
        let Some(cmd) = written.cmd.filter(|cmd| !cmd.trim().is_empty()) else {
            return match NEED_CMD.iter().find(|key| self.node.get(key).is_some()) {
                Some(key) => Err(self.error(key, format!("`{key}` needs a `cmd`"))),
                None => Ok(None),
            };
        };
        let tests = match (written.tests, written.tests_from, written.tests_cmd) {
            (None, None, None) if self.node.get("tests").is_none() => {
                TestSource::Listed(vec![self.name.clone()])
            }
            (names, None, None) => TestSource::Listed(names.unwrap_or_default()),
            (None, Some(file), None) => TestSource::File(file),
            (None, None, Some(command)) => TestSource::Command(command),
            _ => {
                let cause = "give only one of `tests`, `tests_from` and `tests_cmd`";
                return Err(self.error("cmd", cause));
            }
        };
        if let TestSource::Listed(names) = &tests {
            check_test_names(names).map_err(|(index, cause)| match index {
                Some(index) => self.error(&format!("tests.{index}"), cause),
                None => self.error("tests", cause),
            })?;
        }
        if written.batch.is_some() && written.junit.is_none() {
            let cause = "`batch` needs `junit`: the file in which `cmd` reports each test";
            return Err(self.error("batch", cause));
        }
        let script = Script {
            setup: written.setup,
            cmd,
            batch: written.batch,
            junit: written.junit,
        };
        Ok(Some(Plain { script, tests }))
    }

    /// Comes after variants, which may be what gives a task its modules.
    pub(super) fn check_kind(&self) -> Result<(), Error> {
        let test_control = self.bootstrap.as_ref().and_then(|b| b.get("test_control"));
        match (&self.plain, test_control.filter(|module| !module.is_null())) {
            (Some(_), Some(_)) => {
                Err(self.error("cmd", "give either `cmd` or `test_control`, not both"))
            }
            (None, None) => Err(self.error("name", "it needs a `cmd` or a `test_control`")),
            (Some(_), None) if self.split => {
                let cause = "`split` is for `test_control`; the tests of a `cmd` are always spread";
                Err(self.error("split", cause))
            }
            _ => Ok(()),
        }
    }

    pub fn label(&self) -> String {
        Task::label(&self.name, self.variant.as_deref())
    }

    /// An error at the line of a dotted `path` in this task, or else at its first.
    pub fn error(&self, path: &str, cause: impl Display) -> Error {
        let place = self.node.at(path).unwrap_or(&self.node);
        place.error(format!("task `{}`: {cause}", self.label()))
    }
}

/// The `bootstrap.yml` that a task or a variant spells out. `bootstrap` holds any further keys.
pub(super) fn bootstrap_of(node: &Node) -> Option<Node> {
    let known = node
        .entries()
        .filter(|(key, _)| BOOTSTRAP_KEYS.contains(key));
    let further = node.get("bootstrap").into_iter().flat_map(Node::entries);
    let given = further.chain(known);
    let entries: Vec<_> = given.map(|(key, value)| (key, value.clone())).collect();
    (!entries.is_empty()).then(|| Node::map(entries).placed_at(node))
}

/// The `requires` of a task or a variant.
pub(super) fn requires_of(node: &Node) -> Result<Labels, Error> {
    let mut labels = Labels::NONE;
    let Some(written) = node.get("requires").filter(|written| !written.is_null()) else {
        return Ok(labels);
    };
    written.to::<BTreeMap<String, Node>>()?;
    for (key, value) in written.entries() {
        let text = value.to::<Option<String>>()?.unwrap_or_default();
        labels.set(key, &text).map_err(|bad| value.error(bad))?;
    }
    Ok(labels)
}

pub(super) fn is_variable(name: &str, value: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !value.contains('\0')
}

/// On a fault, gives the index of the name, if it is one name's fault, and the cause.
pub fn check_test_names(names: &[String]) -> Result<(), (Option<usize>, String)> {
    if names.is_empty() {
        return Err((None, "its list of tests is empty".into()));
    }
    let mut seen = HashSet::with_capacity(names.len());
    for (index, name) in names.iter().enumerate() {
        let cause = if name.is_empty() || name.contains('\0') {
            "a test's name must not be empty or hold a NUL".into()
        } else if name.len() > LONGEST_TEST_NAME {
            format!("a test's name must be at most {LONGEST_TEST_NAME} bytes long")
        } else if !seen.insert(name) {
            format!("test `{name}` is listed twice")
        } else {
            continue;
        };
        return Err((Some(index), cause));
    }
    Ok(())
}
