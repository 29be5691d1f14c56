//! One module per command: its arguments and what it does with them.

mod dsi;
mod load;
mod simulate;

use clap::Subcommand;

use crate::failure::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the stages of one task by hand, in a work directory
    Dsi(dsi::Args),
    /// Benchmark MongoDB with YCSB's core workloads
    Load(load::Args),
    /// Replay builds against the scheduler in virtual time
    Simulate(simulate::Args),
}

impl Command {
    pub(crate) async fn run(self) -> Outcome {
        match self {
            Self::Dsi(args) => dsi::run(args).await,
            Self::Load(args) => load::run(args).await,
            Self::Simulate(args) => simulate::run(&args),
        }
    }
}
