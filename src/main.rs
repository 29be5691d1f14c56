//! The `perflane` command line: parse, wire together, print.

mod address;
mod checkout;
mod client;
mod cloud;
mod commands;
mod console;
mod direct;
mod embedded;
mod exit_status;
mod failure;
mod interrupts;
mod library;
mod preflight;
mod report;
mod scaling;
mod settings;
mod submitting;
mod worker_setup;

use std::process::ExitCode;

use clap::Parser;

#[tokio::main]
async fn main() -> ExitCode {
    let command = commands::Cli::parse().command;
    console::start_logging(command.is_service());
    let printed = |exit| match console::UNPRINTED.get() {
        Some(cause) => Err(failure::Failure::infrastructure(format!(
            "cannot write to stdout: {cause}"
        ))),
        None => Ok(exit),
    };
    match command.run().await.and_then(printed) {
        Ok(exit) => exit.into(),
        Err(failure) => {
            console::note(format!("error: {failure}"));
            failure.exit().into()
        }
    }
}
