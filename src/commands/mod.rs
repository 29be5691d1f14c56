//! One module per command: its arguments and what it does with them.

use clap::Subcommand;

use crate::failure::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) async fn run(self) -> Outcome {
        match self {}
    }
}
