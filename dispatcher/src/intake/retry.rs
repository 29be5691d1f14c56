//! Running a build again from its stored inputs, even if its files have changed since.

use std::collections::HashMap;

use perflane_dsi::bootstrap::PinnedTask;
use perflane_fleet::artifacts::Digest;
use perflane_fleet::lanes::LanesFile;
use perflane_fleet::records::{Build, JournalEntry, Task, Unit, UnitResult};
use perflane_formats::yaml::{self, RepeatedKeys};
use perflane_scheduler::BuildId;
use serde::Deserialize;
use serde_json::Value;

use super::{Draft, Receipt, Submitter, needs};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

impl Dispatcher {
    /// Makes a new build of an ended one's tests: all, or those that did not pass.
    pub(crate) async fn retry(
        &self,
        id: &BuildId,
        only_failed: bool,
        submitter: Submitter,
        idempotency_key: Option<&str>,
    ) -> Result<Receipt, Error> {
        let old = self.build(id).await?;
        if old.ended.is_none() {
            return Err(Error::Conflict(format!("build {id} has not ended yet")));
        }
        let stored = self.fleet.detailed_inputs(id).await?;
        let unknown = stored.detail.needs.unsupported();
        if !unknown.is_empty() {
            return Err(Error::Conflict(format!(
                "build {id} needs {unknown}, which this dispatcher lacks; upgrade it"
            )));
        }
        self.require_uploads(id, stored.uploads()).await?;
        let (inputs, detail) = (stored.record, stored.detail);
        let mut units = self.fleet.units(&old).await?;
        if only_failed {
            let journal = self.fleet.whole_journal(id).await?;
            let results = journal.iter().filter_map(JournalEntry::result);
            let results: HashMap<_, _> = results.map(|result| (result.unit, result)).collect();
            let left = |(number, unit): (u32, Unit)| match results.get(&number) {
                Some(result) => failed_part(&inputs.tasks[unit.task as usize], unit, result),
                None => Some(unit),
            };
            units = (0..).zip(units).filter_map(left).collect();
        }
        if units.is_empty() {
            return Err(Error::Conflict(format!("nothing failed in build {id}")));
        }
        let pinned = self.pinned_files(id, &inputs.tasks).await?;
        let runtime = yaml::parse(&inputs.runtime, "runtime.yml", RepeatedKeys::Refuse)?;
        let library = self.library.clone();
        // An earlier release stored no needs.
        let with_needs = tokio::task::spawn_blocking(move || {
            let mut detail = detail;
            // The worker reports a task that cannot be read.
            let read = |stored: &Value| PinnedTask::deserialize(stored).ok();
            for task in pinned.iter().flatten().filter_map(read) {
                needs::add(&mut detail.needs, &task, &runtime, &library)?;
            }
            Ok::<_, Error>((detail, pinned))
        });
        let (detail, pinned) = with_needs.await.expect("finding needs does not panic")?;
        let draft = Draft {
            id: Build::new_id(),
            origin: old.origin.clone(),
            inputs,
            detail,
            pinned,
            units,
            attended: false,
            retry_of: Some(id.clone()),
            submitter,
            // The receivers of the first build have been notified already.
            callbacks: Vec::new(),
        };
        let lane = |lanes: &LanesFile| Ok(lanes.lane(&old.lane)?.name.clone());
        self.store(draft, lane, idempotency_key).await
    }

    pub(crate) async fn require_uploads(
        &self,
        id: &BuildId,
        uploads: impl Iterator<Item = &Digest>,
    ) -> Result<(), Error> {
        match self.missing_upload(uploads).await? {
            None => Ok(()),
            Some(_) => Err(Error::Conflict(format!(
                "retention has removed the files that were sent with build {id}; submit it again"
            ))),
        }
    }

    /// For each task of a stored build, its library files if it has any.
    pub(crate) async fn pinned_files(
        &self,
        id: &BuildId,
        tasks: &[Task],
    ) -> Result<Vec<Option<Value>>, Error> {
        let mut pinned = Vec::new();
        for (index, task) in (0..).zip(tasks) {
            pinned.push(match task.hardware {
                Some(_) => Some(self.fleet.pinned(id, index).await?),
                None => None,
            });
        }
        Ok(pinned)
    }
}

/// The tests of a DSI unit depend on each other, so it runs again whole or not at all.
fn failed_part(task: &Task, mut unit: Unit, result: &UnitResult) -> Option<Unit> {
    let failed = result.tests.iter().filter(|test| !test.status.is_green());
    let failed: Vec<_> = failed.map(|test| test.name.clone()).collect();
    if failed.is_empty() {
        return (!result.failed_checks.is_empty()).then_some(unit);
    }
    if task.script.is_some() {
        unit.tests = failed;
    }
    Some(unit)
}
