//! One DSI task on a cluster, from `workload_setup` to `analysis`.

#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::Duration;

use futures::future::join_all;

use crate::cluster::Cluster;
use crate::context::Context;
use crate::error::{Blame, Error, Result};
use crate::host::{Command, Tail};
use crate::options::TaskOptions;
use crate::outcome::{FailedCheck, TaskOutcome, TestResult};
use crate::run::{Run, write_file};
use crate::stage::Stage;
use crate::test_control::GRACE;
use crate::{mongodb, test_control, workload_setup};

const DIAGNOSTICS: &str = r#"show() { printf '\n$ %s\n' "$*"; "$@" 2>&1; }
show uname -a
show uptime
show df -Pk . data/
show df -Pi . data/
show du -sk data/*
show grep -E '^(Mem|Swap|Dirty|AnonHuge)' /proc/meminfo
show nproc
show ulimit -a
show cat /sys/kernel/mm/transparent_hugepage/enabled
"#;
/// What the kernel says may concern others, except on a machine that is ours alone.
const KERNEL_MESSAGES: &str = "show dmesg | tail -n 50\n";

impl Cluster {
    /// Runs the task that is laid out in `work_dir`. Evidence is collected and every process is
    /// ended, however it goes.
    pub async fn run_task(
        &mut self,
        context: &Context,
        work_dir: &Path,
        options: &TaskOptions,
    ) -> TaskOutcome {
        let saved = options.save(work_dir);
        let mut outcome = self.carry_out(context, work_dir, options, true).await;
        outcome.note(saved);
        outcome
    }

    pub(crate) async fn carry_out(
        &mut self,
        context: &Context,
        dir: &Path,
        options: &TaskOptions,
        end: bool,
    ) -> TaskOutcome {
        let mut outcome = TaskOutcome::default();
        let run = match self.begin(context, dir, options).await {
            Ok(run) => run,
            Err(error) => {
                outcome.note(Err(error));
                return outcome;
            }
        };
        let (timed, timer) = run.with_timeout(options.timeout);
        let mut tested = false;
        let stages = async {
            let ready = deploy(&timed).await?;
            if !options.runs(Stage::TestControl) {
                return Ok(());
            }
            tested = true;
            context
                .stage(
                    Stage::TestControl,
                    test_control::run(&ready, &mut outcome.tests),
                )
                .await
        };
        let done = stages.await.map_err(|error| timed.explain(error));
        drop(timer);
        outcome.note(done);

        diagnose(&run).await;
        if end {
            outcome.note(self.wind_down(&run).await);
        }
        let judged = outcome
            .error
            .as_ref()
            .is_none_or(|error| tested && error.blame() == Blame::Test);
        if judged && options.runs(Stage::Analysis) && options.runs(Stage::TestControl) {
            match analyse(context, dir).await {
                Ok(failed) => outcome.failed_checks = failed,
                Err(error) => outcome.note(Err(error)),
            }
        }
        let ids = run.config.run_ids().unwrap_or_default();
        let unrun: Vec<_> = ids.into_iter().skip(outcome.tests.len()).collect();
        outcome
            .tests
            .extend(unrun.into_iter().map(TestResult::skipped));
        outcome.error = outcome.error.map(|error| run.redact_error(error));
        outcome
    }

    /// Stops the database and whatever else still runs.
    async fn wind_down(&self, run: &Run) -> Result<()> {
        let stopped = stop_database(run).await;
        self.end_processes().await.and(stopped)
    }
}

pub(crate) async fn stop_database(run: &Run) -> Result<()> {
    // Hosts may be kept for another task, but Atlas's clusters are not. Teardown tries again.
    if let Err(error) = run.machines.atlas.delete().await {
        tracing::warn!("{}", run.redact_error(error));
    }
    if run.cancel().is_cancelled() {
        return Ok(());
    }
    match mongodb::stop(&run.reloaded()?).await {
        // The results are in by now.
        Err(error) if error.blame() != Blame::Infrastructure => {
            tracing::warn!("{}", run.redact_error(error));
            Ok(())
        }
        other => other,
    }
}

/// Runs the stages that come before the tests, and returns the run that sees what they wrote.
pub(crate) async fn deploy(run: &Run) -> Result<Run> {
    workload_setup::ship_files(run).await?;
    if run.options.runs(Stage::WorkloadSetup) {
        run.context
            .stage(Stage::WorkloadSetup, workload_setup::run(run))
            .await?;
    }
    if run.options.runs(Stage::MongodbSetup) {
        run.context
            .stage(Stage::MongodbSetup, mongodb::set_up(run))
            .await?;
    }
    run.reloaded()
}

pub(crate) async fn analyse(context: &Context, dir: &Path) -> Result<Vec<FailedCheck>> {
    let checks = async {
        let config = context.config(dir)?;
        let verdict = tokio::task::spawn_blocking(move || crate::analysis::run(&config))
            .await
            .map_err(Error::infrastructure)??;
        let failed = verdict.failed.into_iter().map(|check| FailedCheck {
            name: check.test_file,
            evidence: check.log_raw,
        });
        Ok(failed.collect())
    };
    context.stage(Stage::Analysis, checks).await
}

/// Notes the state of every host, disk space included, in `reports/diagnostics/`.
pub(crate) async fn diagnose(run: &Run) {
    let (run, _timer) = &run.with_grace(GRACE);
    let notes = run.machines.distinct().into_iter().map(|host| async move {
        let script = format!(
            "{DIAGNOSTICS}{}",
            if host.may_tune() { KERNEL_MESSAGES } else { "" }
        );
        let command = Command::new(script).timeout(Duration::from_secs(30));
        let mut output = Tail::new(1 << 20);
        let text = match host.run(&command, &mut output, run.cancel()).await {
            Ok(_) => output.text(),
            Err(error) => format!("{error}\n"),
        };
        write_file(
            &run.reports()
                .join("diagnostics")
                .join(format!("{}.txt", host.name())),
            text,
        )
    });
    for error in join_all(notes).await.into_iter().filter_map(Result::err) {
        tracing::warn!("{error}");
    }
}
