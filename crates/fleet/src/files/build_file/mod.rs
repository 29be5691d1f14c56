//! The build file: one revision and the tasks to run on it.

mod task;
#[cfg(test)]
mod tests;
mod variants;

use std::collections::HashSet;

use perflane_formats::Error;
use perflane_formats::metric::MetricRules;
use perflane_formats::yaml::{self, Node, RepeatedKeys};
use perflane_scheduler::LaneName;
use serde::Deserialize;

pub use task::{Plain, TaskSpec, TestSource, check_test_names};

use crate::files::notify::{self, Target};
use crate::records::{Base, BisectPolicy, Kind, Origin};

#[derive(Clone, Debug)]
pub struct BuildFile {
    pub origin: Origin,
    pub base: Base,
    pub lane: Option<LaneName>,
    pub notify: Vec<Target>,
    pub runtime: Node,
    pub files: Vec<String>,
    /// The script that makes the binary.
    pub build: Option<String>,
    pub bisect: Option<BisectPolicy>,
    /// One for each task in each of its variants.
    pub tasks: Vec<TaskSpec>,
    root: Node,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    project: Option<String>,
    revision: Option<String>,
    branch: Option<String>,
    order: Option<i64>,
    author: Option<String>,
    kind: Option<Kind>,
    tag: Option<String>,
    base_revision: Option<String>,
    base_branch: Option<String>,
    metrics: Option<MetricRules>,
    lane: Option<LaneName>,
    #[serde(default, deserialize_with = "notify::one_or_many")]
    notify: Vec<Target>,
    runtime: Option<Node>,
    #[serde(default)]
    files: Vec<String>,
    build: Option<String>,
    bisect: Option<BisectPolicy>,
    tasks: Vec<Node>,
    variants: Option<Node>,
}

impl BuildFile {
    /// A missing `project` is left empty here, as the submitter may know it.
    pub fn parse(source: &str, file: &str) -> Result<Self, Error> {
        let root = yaml::parse(source, file, RepeatedKeys::Refuse)?;
        let written: Written = root.to()?;
        let runtime = written.runtime.unwrap_or_else(Node::empty_map);
        if runtime.as_map().is_none() {
            let found = runtime.describe();
            return Err(runtime.error(format!("`runtime` must be a map, not {found}")));
        }
        let read = |task| TaskSpec::read(task, written.metrics.as_ref());
        let tasks = written.tasks.iter().map(read);
        let tasks = tasks.collect::<Result<Vec<_>, _>>()?;
        let mut names = HashSet::new();
        if let Some(duplicate) = tasks.iter().find(|task| !names.insert(&task.name)) {
            return Err(duplicate.error("name", "another task has this name"));
        }
        let build = Self {
            origin: Origin {
                project: written.project.unwrap_or_default(),
                revision: written.revision,
                branch: written.branch,
                order: written.order,
                author: written.author,
                kind: written.kind,
                tag: written.tag,
            },
            base: Base {
                revision: written.base_revision,
                branch: written.base_branch,
                ..Base::default()
            },
            lane: written.lane,
            notify: written.notify,
            runtime,
            files: written.files,
            build: written.build,
            bisect: written.bisect,
            tasks: variants::cross(tasks, written.variants.as_ref())?,
            root,
        };
        if build.tasks.is_empty() {
            return Err(build.place("tasks").error("`tasks` must list a task"));
        }
        build.tasks.iter().try_for_each(TaskSpec::check_kind)?;
        build.check_build_and_bisect()?;
        Ok(build)
    }

    fn check_build_and_bisect(&self) -> Result<(), Error> {
        let policy = self.bisect.as_ref();
        let (key, rule) = if self.build.as_ref().is_some_and(|s| s.trim().is_empty()) {
            ("build", "needs a command")
        } else if let Some(Err(rule)) = policy.map(|policy| check_name(&policy.repository)) {
            ("bisect.repository", rule)
        } else if policy.is_some_and(|policy| policy.daily_budget.is_zero()) {
            ("bisect.daily_budget", "must be above 0")
        } else {
            return Ok(());
        };
        Err(self.place(key).error(format!("`{key}` {rule}")))
    }

    /// The node at which to report an error about a dotted `path`: its value, or else the whole
    /// file.
    pub fn place(&self, path: &str) -> &Node {
        self.root.at(path).unwrap_or(&self.root)
    }
}

/// Refuses text that could not be shown in a table or be part of a key.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    const LONGEST: usize = 500;
    if name.trim().is_empty() {
        Err("must not be empty")
    } else if name.len() > LONGEST {
        Err("must be at most 500 bytes long")
    } else if name.contains(char::is_control) {
        Err("must not hold control characters")
    } else {
        Ok(())
    }
}
