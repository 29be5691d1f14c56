//! Following builds to their end, and reporting on them.

mod build;
mod files;
mod fleet;
mod follow;
mod live;
mod simulation;
mod table;
pub(crate) mod task;
mod trends;

use std::path::PathBuf;

use futures::future::try_join_all;
use perflane_dispatcher::views::BuildView;
use perflane_fleet::records::BuildStatus;

pub(crate) use self::build::describe as describe_build;
pub(crate) use self::fleet::describe as describe_fleet;
pub(crate) use self::simulation::print as print_simulation;
pub(crate) use self::trends::{
    describe_changes, describe_comparison, describe_found, describe_series,
};
use crate::client::Client;
use crate::console::{print, print_json};
use crate::failure::{Exit, Failure, Outcome};

/// Where the results of builds go.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Results")]
pub(crate) struct Outputs {
    /// Print JSON; for several builds, one line each
    #[arg(long)]
    pub(crate) json: bool,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write the results for Evergreen's attach.results
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Outputs {
    pub(crate) fn has_files(&self) -> bool {
        self.junit.is_some() || self.report.is_some()
    }

    /// Finds out before a long build, not after it, that its results could not be written.
    pub(crate) fn prepare(&self) -> Result<(), Failure> {
        self.junit
            .iter()
            .chain(&self.report)
            .try_for_each(|path| files::prepare(path))
    }

    /// Waits for `ids` to end, showing their progress, and then reports on them.
    pub(crate) async fn await_builds(&self, client: &Client, ids: &[String]) -> Outcome {
        let builds = try_join_all(ids.iter().map(|id| follow::follow(client, id))).await?;
        self.deliver(&builds, false)?;
        for build in builds.iter().filter(|_| !self.json) {
            trends::compare_patch(client, build).await;
        }
        Ok(builds.iter().map(exit).max().unwrap_or(Exit::Passed))
    }

    /// With `all`, a table leaves out no test, however many there are.
    pub(crate) fn deliver(&self, builds: &[BuildView], all: bool) -> Result<(), Failure> {
        for build in builds {
            match (self.json, builds) {
                (true, [_]) => print_json(build),
                (true, _) => print(serde_json::to_string(build).map_err(Failure::infrastructure)?),
                (false, _) => print(describe_build(build, all)),
            }
        }
        if let Some(path) = &self.junit {
            files::write(path, &files::junit(builds))?;
        }
        if let Some(path) = &self.report {
            files::write(path, &files::evergreen(builds))?;
        }
        Ok(())
    }
}

fn exit(build: &BuildView) -> Exit {
    match build.summary.status {
        BuildStatus::Passed => Exit::Passed,
        BuildStatus::Failed => Exit::Failed,
        _ => Exit::Infrastructure,
    }
}
