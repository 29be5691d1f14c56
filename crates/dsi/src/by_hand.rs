//! The stages as a person runs them, in one work directory. Hosts and servers outlive each command.

use std::path::Path;

use crate::cluster::Cluster;
use crate::context::{Context, absolute};
use crate::error::Result;
use crate::options::TaskOptions;
use crate::outcome::TaskOutcome;
use crate::stage::Stage;
use crate::task::{analyse, diagnose, stop_database};
use crate::{bootstrap, mongodb, test_control, workload_setup};

/// Runs one stage.
pub async fn run_stage(context: &Context, dir: &Path, stage: Stage) -> TaskOutcome {
    let mut outcome = TaskOutcome::default();
    let done = stage_into(context, &absolute(dir), stage, &mut outcome).await;
    outcome.note(done);
    outcome
}

async fn stage_into(
    context: &Context,
    dir: &Path,
    stage: Stage,
    outcome: &mut TaskOutcome,
) -> Result<()> {
    // Asking for a stage by name beats a `skip`.
    let options = &TaskOptions {
        skip: Vec::new(),
        ..TaskOptions::load(dir)?
    };
    match stage {
        Stage::Bootstrap => lay_out(context, dir).await,
        Stage::InfrastructureProvisioning => Cluster::obtain(context, dir, options, false)
            .await
            .map(drop),
        Stage::SystemSetup => {
            Cluster::attach(context, dir, false)
                .await?
                .tune(context, dir, options)
                .await
        }
        Stage::Analysis => analyse(context, dir)
            .await
            .map(|failed| outcome.failed_checks = failed),
        Stage::InfrastructureTeardown => {
            if Cluster::is_held(dir)?
                && let Ok(cluster) = Cluster::attach(context, dir, false).await
                && let Ok(run) = cluster.run(context, dir, options)
            {
                outcome.note(stop_database(&run).await);
            }
            Cluster::teardown_by_hand(context, dir).await
        }
        Stage::WorkloadSetup | Stage::MongodbSetup | Stage::TestControl => {
            let cluster = Cluster::attach(context, dir, stage == Stage::TestControl).await?;
            let run = &cluster.run(context, dir, options)?;
            let work = async {
                workload_setup::ship_files(run).await?;
                match stage {
                    Stage::WorkloadSetup => workload_setup::run(run).await,
                    Stage::MongodbSetup => mongodb::set_up(run).await,
                    _ => {
                        let tested = test_control::run(run, &mut outcome.tests).await;
                        diagnose(run).await;
                        tested
                    }
                }
            };
            context
                .stage(stage, work)
                .await
                .map_err(|error| run.redact_error(error))
        }
    }
}

async fn lay_out(context: &Context, dir: &Path) -> Result<()> {
    context
        .stage(Stage::Bootstrap, async {
            Ok(bootstrap::run(dir, &context.library, None)?)
        })
        .await
}

/// Runs every stage but those in `skip` and those that the directory's own task skips.
/// Unless it is skipped, teardown runs however the others end.
pub async fn run_all(context: &Context, dir: &Path, skip: &[Stage]) -> TaskOutcome {
    let dir = &absolute(dir);
    all(context, dir, skip)
        .await
        .unwrap_or_else(|error| TaskOutcome {
            error: Some(error),
            ..TaskOutcome::default()
        })
}

async fn all(context: &Context, dir: &Path, skip: &[Stage]) -> Result<TaskOutcome> {
    let mut options = TaskOptions::load(dir)?;
    options.skip.extend(skip);
    // A directory of module files alone is complete as it is.
    if options.runs(Stage::Bootstrap)
        && (dir.join("bootstrap.yml").exists() || !dir.join("test_control.yml").exists())
    {
        lay_out(context, dir).await?;
    }
    let ends = options.runs(Stage::InfrastructureTeardown);
    let mut cluster = Cluster::obtain(context, dir, &options, ends).await?;
    let mut outcome = TaskOutcome::default();
    match cluster.tune(context, dir, &options).await {
        Ok(()) => outcome = cluster.carry_out(context, dir, &options, ends).await,
        failed => outcome.note(failed),
    }
    if ends {
        outcome.note(cluster.teardown(context).await);
    }
    Ok(outcome)
}
