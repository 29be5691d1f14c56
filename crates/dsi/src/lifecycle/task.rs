//! The steps that a worker runs: first those that make a cluster, then those of each task on it.

use std::path::Path;

use super::cluster::Cluster;
use super::steps::{Lifecycle, Step};
use crate::base::error::{Error, Result};
use crate::base::outcome::TaskOutcome;
use crate::config::options::TaskOptions;
use crate::provider::context::Context;

impl Cluster {
    /// Runs `infrastructure_provisioning` and `system_setup` from a laid-out work directory.
    /// A failure leaves nothing behind.
    pub async fn provision(
        context: &Context,
        work_dir: &Path,
        options: &TaskOptions,
    ) -> Result<Self> {
        let mut task = Lifecycle::new(context, work_dir, options, true);
        task.advance(|step| (Step::Provision..Step::ResetHosts).contains(&step))
            .await;
        let (mut cluster, error) = match task.into_cluster() {
            (Some(cluster), error) => (cluster, error),
            (None, error) => return Err(error.unwrap_or_else(Error::cancelled)),
        };
        let ready = match error {
            None => cluster.survey_homes(context).await,
            Some(error) => Err(error),
        };
        match ready {
            Ok(()) => Ok(cluster),
            Err(error) => Err(cluster.abandon(context, error).await),
        }
    }

    /// Runs the task that is laid out in `work_dir`. Evidence is collected and every process is
    /// ended, however it goes.
    pub async fn run_task(
        &mut self,
        context: &Context,
        work_dir: &Path,
        options: &TaskOptions,
    ) -> TaskOutcome {
        let saved = options.save(work_dir);
        let mut task = Lifecycle::new(context, work_dir, options, true).on(self);
        task.advance(|step| (Step::ResetHosts..Step::Teardown).contains(&step))
            .await;
        task.note(saved);
        task.into_task_outcome()
    }
}
