//! Runs a build file's `build`, which makes the binary of one revision.

use perflane_dsi::host::{Command, Ending};
use perflane_dsi::{Error, Result, Shell};
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::records::{BuildDetail, Side, UnitResult};

use super::StageRunner;
use super::dsi_task::failed;
use super::work_dir::WorkDir;
use crate::runner::{Assignment, UnitProgress};

/// The steps of a bisection share the binary of a revision, as the jobs of a build do.
fn place_of_binary(unit: &Assignment<'_>) -> ArtifactPath {
    let (id, side) = (&unit.build.id, unit.turn.map(|turn| turn.side));
    match &unit.build_detail.step {
        Some(step) => {
            let name = format!("{}-{}-binary", step.bisection, step.revision);
            step.bisection.folder().join(&name)
        }
        None if side == Some(Side::Base) => {
            ArtifactPath::of_build(id).join(&format!("{id}-base-binary"))
        }
        None => ArtifactPath::of_build(id).join(&format!("{id}-binary")),
    }
}

/// Notes in `result` that the revision does not build, and gives the error that fails its tests.
pub(super) fn does_not_build(result: &mut UnitResult, cause: String) -> Error {
    let check = failed(BuildDetail::BUILD_CHECK, &cause);
    result.failed_checks.push(check);
    Error::test(cause)
}

impl StageRunner {
    /// Runs `script`, unless its binary is stored already. On a failure, `result` has its output.
    pub(super) async fn build_binary(
        &mut self,
        unit: &Assignment<'_>,
        script: &str,
        result: &mut UnitResult,
    ) -> Result<ArtifactPath> {
        let place = place_of_binary(unit);
        let exists = self.artifacts.exists(&place).await;
        if exists.map_err(Error::infrastructure)? {
            return Ok(place);
        }
        let dir = WorkDir::for_building(self, unit).await?;
        let (binary, log) = (self.scratch.file("binary"), self.scratch.file("build.log"));
        unit.logs.begin_command(&log, None);
        unit.glimpse.send_replace(UnitProgress {
            stage: Some("build".into()),
            log: Some(log.clone()),
            test: None,
        });
        let shell = Shell::on_worker(&self.context(unit, &dir.path), &dir.path, &dir.options)?;
        let command = Command::new(script).env("PERFLANE_BINARY", binary.to_string_lossy());
        let ran = shell.run(command.timeout(unit.timeout), &log, unit.cancel);
        let ran = ran.await;
        shell.finish().await?;
        let cause = match ran?.ending {
            Ending::Cancelled => return Err(Error::cancelled()),
            Ending::Exited(0) if binary.is_file() => return self.store(unit, place, &binary).await,
            Ending::Exited(0) => "`build` wrote no file to $PERFLANE_BINARY".to_owned(),
            ending => format!("`build` {ending}"),
        };
        result.log = self.keep_log(unit, "build", &log).await?;
        Err(does_not_build(result, cause))
    }
}
