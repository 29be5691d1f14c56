//! One module per command: its arguments and what it does with them.

mod backup;
mod bisect;
mod changes;
mod check;
mod compare;
mod deliveries;
mod dispatcher;
mod doctor;
mod dsi;
mod explain;
mod fetch;
mod history;
mod lanes;
mod load;
mod logs;
mod manual;
mod reap;
mod run;
mod scenario;
mod simulate;
mod status;
mod steer;
mod submit;
mod trends;
mod usage;
mod worker;

use clap::{Parser, Subcommand};

use crate::failure::Outcome;

#[derive(Parser)]
#[command(version, about)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run builds on this machine, with no servers, and report on them
    Run(run::Args),
    /// Send a build to a dispatcher
    Submit(submit::SubmitArgs),
    /// Show the fleet, one build or one bisection
    Status(status::Args),
    /// Print what a build's tests printed
    Logs(logs::Args),
    /// Unpack a build's work directories and logs
    Fetch(fetch::Args),
    /// Stop a build or a bisection
    Cancel(steer::CancelArgs),
    /// Move a build to the front of its lane
    Promote(steer::PromoteArgs),
    /// Run a build again, as it was recorded
    Retry(submit::RetryArgs),
    /// Tell whether a build is slower than mainline, a release, another build or another task
    Compare(compare::Args),
    /// Find the commit that made a metric worse
    Bisect(Box<bisect::Args>),
    /// Show what differs between a build and its baseline, the most telling first
    Explain(explain::Args),
    /// Show the history of metrics and its changes; triage them, import and export
    Trends(Box<trends::Args>),
    /// List the tests that most often pass only on a retry
    Flaky(usage::FlakyArgs),
    /// Show worker-hours and cost by project, lane, author and task
    Usage(usage::UsageArgs),
    /// Find the change points in a CSV or JSON file
    Changes(changes::Args),
    /// Check a lanes file or a build file
    Check(check::Args),
    /// Print a build file or a lanes file to start from, or the tutorial's script
    Example(manual::ExampleArgs),
    /// Take builds in and hand jobs out
    Dispatcher(dispatcher::Args),
    /// Take jobs from a fleet's queues and run them
    Worker(worker::Args),
    /// Tell whether each server can be reached and is safely configured
    Doctor(doctor::Args),
    /// Save builds, durations, trends and lanes to a file
    Backup(backup::Args),
    /// Fill an empty store from a backup
    Restore(backup::Args),
    /// Make a worker leave once its current test has ended
    Drain(steer::DrainArgs),
    /// Show what became of recent webhooks and callbacks
    Deliveries(deliveries::Args),
    /// Remove this fleet's EC2 clusters whose owner is gone or whose time is up
    Reap(reap::Args),
    /// Show or replace the lanes of a running fleet
    #[command(subcommand)]
    Lanes(lanes::Action),
    /// Import or export the durations of tests
    #[command(subcommand)]
    History(history::Action),
    /// Print the fleet's recent builds as a scenario for `simulate`
    Scenario(scenario::Args),
    /// Run the stages of one task by hand, in a work directory
    Dsi(dsi::Args),
    /// Benchmark MongoDB with YCSB's core workloads
    Load(load::Args),
    /// Replay builds against the scheduler in virtual time
    Simulate(simulate::Args),
    /// Print a script that completes these commands in your shell
    Completions(manual::CompletionsArgs),
    /// Print the man page
    Man(manual::ManArgs),
}

impl Command {
    pub(crate) fn is_service(&self) -> bool {
        matches!(self, Self::Dispatcher(_) | Self::Worker(_))
    }

    pub(crate) async fn run(self) -> Outcome {
        match self {
            Self::Run(args) => run::run(args).await,
            Self::Submit(args) => submit::submit(args).await,
            Self::Status(args) => status::run(args).await,
            Self::Logs(args) => logs::run(args).await,
            Self::Fetch(args) => fetch::run(args).await,
            Self::Cancel(args) => steer::cancel(args).await,
            Self::Promote(args) => steer::promote(args).await,
            Self::Flaky(args) => usage::flaky(args).await,
            Self::Usage(args) => usage::usage(args).await,
            Self::Retry(args) => submit::retry(args).await,
            Self::Compare(args) => compare::run(args).await,
            Self::Bisect(args) => bisect::run(*args).await,
            Self::Explain(args) => explain::run(args).await,
            Self::Trends(args) => trends::run(*args).await,
            Self::Changes(args) => changes::run(&args),
            Self::Check(args) => check::run(args).await,
            Self::Dispatcher(args) => dispatcher::run(args).await,
            Self::Worker(args) => worker::run(args).await,
            Self::Example(args) => manual::example(&args),
            Self::Completions(args) => manual::completions(&args),
            Self::Man(args) => manual::man(&args),
            Self::Doctor(args) => doctor::run(args).await,
            Self::Backup(args) => backup::backup(args).await,
            Self::Restore(args) => backup::restore(args).await,
            Self::Drain(args) => steer::drain(args).await,
            Self::Deliveries(args) => deliveries::run(args).await,
            Self::Reap(args) => reap::run(args).await,
            Self::Lanes(action) => lanes::run(action).await,
            Self::History(action) => history::run(action).await,
            Self::Scenario(args) => scenario::run(args).await,
            Self::Dsi(args) => dsi::run(args).await,
            Self::Load(args) => load::run(args).await,
            Self::Simulate(args) => simulate::run(&args),
        }
    }
}
