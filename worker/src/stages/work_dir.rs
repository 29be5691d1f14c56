//! Lays out the directory in which a task runs.

use std::fs;
use std::path::{Path, PathBuf};

use perflane_dsi::bootstrap::PinnedTask;
use perflane_dsi::config::escape;
use perflane_dsi::{Error, Result, TaskOptions};
use perflane_fleet::artifacts::{ArtifactPath, Digest};
use perflane_fleet::records::Side;
use perflane_fleet::{Fleet, bundle, retry_store};
use perflane_formats::yaml::{self, RepeatedKeys};

use super::{StageRunner, binary};
use crate::runner::Assignment;

pub(super) struct WorkDir {
    pub(super) path: PathBuf,
    pub(super) options: TaskOptions,
}

impl WorkDir {
    /// A new directory with the build's files and the task's.
    pub(super) async fn lay_out(runner: &mut StageRunner, unit: &Assignment<'_>) -> Result<Self> {
        let other_side = runner.other_side.as_ref().map(|session| &*session.dir);
        let (task, path) = (unit.task(), runner.scratch.fresh(other_side)?);
        let skip = task.skip.iter().map(|s| s.parse().map_err(Error::input));
        let mut options = TaskOptions {
            skip: skip.collect::<Result<_>>()?,
            env: environment(unit),
            timeout: Some(unit.timeout),
            files: Vec::new(),
        };
        if let Some(digest) = &unit.inputs.files {
            options.files = ship(runner, digest, &path).await?;
        }
        let mut runtime = yaml::parse(&unit.inputs.runtime, "runtime.yml", RepeatedKeys::Refuse)?;
        if let Some(digest) = &unit.inputs.binary {
            let copy = binary::obtain(&runner.artifacts, &runner.context.cache_dir, digest);
            let copy = unit.cancel.run_until_cancelled(copy).await;
            let copy = copy.ok_or_else(Error::cancelled)?;
            let copy = copy.map_err(Error::infrastructure)?.display().to_string();
            runtime.insert("mongodb_binary_archive", escape(&copy));
            options.env.push(("PERFLANE_BINARY".into(), copy));
        }
        if task.hardware.is_some() {
            let pinned = pinned(&runner.fleet, unit).await?;
            let only = unit.planned.unit.tests.first().filter(|_| task.split);
            pinned.write(&path, &runtime, only.map(String::as_str))?;
        } else {
            let written = fs::write(path.join("runtime.yml"), runtime.to_yaml());
            written.map_err(|cause| Error::infrastructure(cause).within(path.display()))?;
        }
        Ok(Self { path, options })
    }
}

async fn pinned(fleet: &Fleet, unit: &Assignment<'_>) -> Result<PinnedTask> {
    let task = unit.planned.unit.task;
    let of_base = unit.turn.filter(|turn| turn.side == Side::Base);
    if let Some(own) = of_base.and_then(|turn| turn.pairing.pinned_files(task)) {
        return own.map_err(Error::input);
    }
    let read = retry_store(|| fleet.pinned(&unit.build.id, task));
    let pinned = unit.cancel.run_until_cancelled(read).await;
    pinned.ok_or_else(Error::cancelled)?.map_err(Error::input)
}

/// Unpacks the build's `files`, and gives their names.
async fn ship(runner: &StageRunner, digest: &Digest, into: &Path) -> Result<Vec<PathBuf>> {
    let (upload, archive) = (
        ArtifactPath::upload(digest),
        runner.scratch.file("files.tgz"),
    );
    let download = runner.artifacts.download(&upload, &archive).await;
    download.map_err(Error::infrastructure)?;
    let directory = into.to_owned();
    let unpack = tokio::task::spawn_blocking(move || bundle::unpack(&archive, &directory));
    let unpacked = unpack.await.map_err(Error::infrastructure)?;
    unpacked.map_err(Error::infrastructure)?;
    let shipped = fs::read_dir(into).map_err(Error::infrastructure)?;
    Ok(shipped.flatten().map(|e| e.file_name().into()).collect())
}

/// What every command of the task can know of its build.
fn environment(unit: &Assignment<'_>) -> Vec<(String, String)> {
    let (origin, task) = (&unit.build.origin, unit.task());
    let facts = [
        ("PERFLANE_BUILD", Some(&unit.build.id.0)),
        ("PERFLANE_PROJECT", Some(&origin.project)),
        ("PERFLANE_REVISION", origin.revision.as_ref()),
        ("PERFLANE_BRANCH", origin.branch.as_ref()),
        ("PERFLANE_TASK", Some(&task.name)),
        ("PERFLANE_VARIANT", task.variant.as_ref()),
        ("PERFLANE_WORKER", Some(&unit.worker.0)),
    ];
    let fact = |(name, value): (&str, Option<&String>)| {
        (name.to_owned(), value.cloned().unwrap_or_default())
    };
    facts
        .map(fact)
        .into_iter()
        .chain(task.env.clone())
        .collect()
}
