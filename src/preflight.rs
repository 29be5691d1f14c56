//! All that can be refused before a build starts. `run` and `check` both go through it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use perflane_dispatcher::intake::{self, Checked, Listing};
use perflane_fleet::lanes::LanesInForce;

use crate::failure::Failure;
use crate::settings::{self, Settings};
use crate::submitting::{BuildOptions, LocalBuild};
use crate::worker_setup::WorkerOptions;

#[derive(clap::Args)]
pub(crate) struct Preflight {
    /// Workers to run the build on [default: one per core; one in all if a task has hosts or runs
    /// in pairs, so that benchmarks run alone]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// The lanes file [default: lanes.yml here, or else the built-in one]
    #[arg(long, value_name = "FILE")]
    lanes: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) worker_options: WorkerOptions,
    #[command(flatten)]
    options: BuildOptions,
    #[command(flatten)]
    pub(crate) settings: Settings,
}

/// Builds that may start.
pub(crate) struct CheckedBuilds {
    pub(crate) lanes: LanesInForce,
    pub(crate) builds: Vec<(LocalBuild, Checked)>,
    pub(crate) workers: usize,
}

impl Preflight {
    /// None for the built-in lanes.
    pub(crate) fn lanes_file(&self) -> Option<&Path> {
        settings::lanes_file(self.lanes.as_deref())
    }

    /// Checks every build before any starts, and turns the settings to the embedded state.
    pub(crate) async fn check_builds(
        &mut self,
        files: &[PathBuf],
        listing: Listing,
    ) -> Result<CheckedBuilds, Failure> {
        self.settings = self.settings.clone().embedded();
        let lanes = settings::lanes(self.lanes_file())?;
        let (library, mut builds) = (self.settings.library()?, Vec::new());
        let mut workers = std::thread::available_parallelism().map_or(1, usize::from);
        for file in files {
            let build = self.options.gather(file, &library, listing)?;
            build.gathered.check_size()?;
            let checked = intake::check(&build.gathered.submission, &library)?;
            checked.lane(&lanes.settings)?;
            checked.check_hosts(&lanes.settings)?;
            if checked.needs_hosts() || checked.is_paired() || self.worker_options.hosts.is_some() {
                workers = 1;
            }
            builds.push((build, checked));
        }
        let workers = self.workers.map_or(workers, usize::from);
        self.worker_options.check(workers, &self.settings)?;
        self.settings.check_storage().await?;
        Ok(CheckedBuilds {
            lanes,
            builds,
            workers,
        })
    }
}
