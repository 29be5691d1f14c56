//! A plain task of a stored build, written as a build file again.

use std::collections::HashSet;

use perflane_fleet::records::{BuildDetail, Task};
use perflane_formats::yaml::{self, RepeatedKeys};
use perflane_scheduler::BuildId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::dispatcher::Dispatcher;
use crate::error::Error;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct TaskInputs {
    /// A patch build of this task alone, without `files` and without labels that it requires.
    #[schema(value_type = Object)]
    pub build_file: Value,
    /// Whether the build was sent with files.
    pub has_files: bool,
}

impl Dispatcher {
    pub(crate) async fn task_inputs(&self, id: &BuildId, label: &str) -> Result<TaskInputs, Error> {
        let build = self.build(id).await?;
        let stored = self.fleet.detailed_inputs(id).await?;
        let is_wanted = |(_, t): &(u32, &Task)| Task::label(&t.name, t.variant.as_deref()) == label;
        let found = (0..).zip(&stored.record.tasks).find(is_wanted);
        let (index, task) = found.ok_or_else(|| Error::not_found("task", label))?;
        let Some(script) = task.script.as_ref().filter(|_| task.hardware.is_none()) else {
            return Err(Error::Conflict(format!(
                "task `{label}` has hosts, so only its own build file can run it again"
            )));
        };
        self.require_uploads(id, stored.uploads()).await?;
        let units = self.fleet.units(&build).await?.into_iter();
        let own = units.filter(|unit| unit.task == index);
        let mut tests = Vec::from_iter(own.flat_map(|unit| unit.tests));
        let mut seen = HashSet::new();
        tests.retain(|test| seen.insert(test.clone()));
        let detail = stored.detail.task(index);
        let text = |duration| humantime::format_duration(duration).to_string();
        let mut metrics = detail.metrics.iter();
        let (shared_metrics, own_metrics) = (metrics.next(), metrics.next());
        let written = json!({
            "name": task.name,
            "timeout": task.timeout.map(text),
            "env": task.env,
            "skip": task.skip,
            "setup": script.setup,
            "cmd": script.cmd,
            "batch": script.batch.map(text),
            "junit": script.junit,
            "results": detail.results.as_ref().map(|results| without_blanks(json!(results))),
            "metrics": own_metrics,
            "profiler": detail.profiler,
            "retries": (detail.retries > 0).then_some(detail.retries),
            "quarantine": detail.quarantine,
            "tests": tests,
        });
        let mut runtime = yaml::parse(&stored.record.runtime, "runtime.yml", RepeatedKeys::Refuse)?;
        if stored.record.binary.is_some() || stored.detail.build.is_some() {
            runtime.remove(BuildDetail::BINARY_KEY);
        }
        let build_file = json!({
            "project": build.origin.project,
            "revision": build.origin.revision,
            "branch": build.origin.branch,
            "kind": "patch",
            "runtime": runtime.to_json(),
            "build": stored.detail.build,
            "metrics": shared_metrics,
            "tasks": [without_blanks(written)],
            "variants": task.variant.as_ref().map(|name| [json!({"name": name})]),
        });
        Ok(TaskInputs {
            build_file: without_blanks(build_file),
            has_files: stored.record.files.is_some(),
        })
    }
}

fn without_blanks(mut map: Value) -> Value {
    let blanks = [json!(null), json!([]), json!({})];
    if let Some(entries) = map.as_object_mut() {
        entries.retain(|_, value| !blanks.contains(value));
    }
    map
}
