//! One module per command: its arguments and what it does with them.

mod load;

use clap::Subcommand;

use crate::failure::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Benchmark MongoDB with YCSB's core workloads
    Load(load::Args),
}

impl Command {
    pub(crate) async fn run(self) -> Outcome {
        match self {
            Self::Load(args) => load::run(args).await,
        }
    }
}
