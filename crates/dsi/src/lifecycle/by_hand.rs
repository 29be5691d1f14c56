//! The stages as a person runs them, in one work directory. Hosts and servers outlive each command.

use std::path::Path;

use super::cluster::Cluster;
use super::steps::{Lifecycle, Step};
use crate::base::error::{Error, Result};
use crate::base::outcome::TaskOutcome;
use crate::base::stage::Stage;
use crate::config::options::TaskOptions;
use crate::provider::context::{Context, absolute};

/// Runs one stage.
pub async fn run_stage(context: &Context, dir: &Path, stage: Stage) -> TaskOutcome {
    one(context, &absolute(dir), stage)
        .await
        .unwrap_or_else(failed)
}

async fn one(context: &Context, dir: &Path, stage: Stage) -> Result<TaskOutcome> {
    // A stage that is asked for by name runs even if the task skips it, and without a time limit.
    let options = &TaskOptions {
        skip: Vec::new(),
        timeout: None,
        ..TaskOptions::load(dir)?
    };
    let mut task = Lifecycle::new(context, dir, options, stage == Stage::TestControl);
    if stage == Stage::InfrastructureTeardown {
        // Hosts that can no longer be reached must be removed all the same.
        if Cluster::is_held(dir)? && task.run().await.is_ok() {
            task.advance(|step| step == Step::Stop).await;
        }
        // This closes the connections, which hold the locks of static hosts.
        let mut outcome = task.into_outcome();
        outcome.note(Cluster::teardown_by_hand(context, dir).await);
        return Ok(outcome);
    }
    task.advance(|step| match step {
        Step::ShipFiles => (Stage::WorkloadSetup..=Stage::TestControl).contains(&stage),
        Step::Diagnose => stage == Stage::TestControl,
        _ => step.stage() == Some(stage),
    })
    .await;
    Ok(task.into_outcome())
}

/// Runs every stage but those in `skip` and those that the directory's own task skips.
/// Unless it is skipped, teardown runs however the others end.
pub async fn run_all(context: &Context, dir: &Path, skip: &[Stage]) -> TaskOutcome {
    all(context, &absolute(dir), skip)
        .await
        .unwrap_or_else(failed)
}

async fn all(context: &Context, dir: &Path, skip: &[Stage]) -> Result<TaskOutcome> {
    let mut options = TaskOptions::load(dir)?;
    options.skip.extend(skip);
    // A directory of module files alone is complete as it is.
    if !dir.join("bootstrap.yml").exists() && dir.join("test_control.yml").exists() {
        options.skip.push(Stage::Bootstrap);
    }
    let ends = options.runs(Stage::InfrastructureTeardown);
    let mut task = Lifecycle::new(context, dir, &options, ends);
    task.advance(|step| step != Step::Stop || ends).await;
    Ok(task.into_task_outcome())
}

fn failed(error: Error) -> TaskOutcome {
    TaskOutcome {
        error: Some(error),
        ..TaskOutcome::default()
    }
}
