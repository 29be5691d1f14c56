//! `perflane load`: the built-in MongoDB workload, with YCSB's command line.

use std::io::Write;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use perflane_load::{Benchmark, ConnectError, Ending, InputError, Phase, Properties, Workload};

use crate::console::note;
use crate::failure::{Exit, Failure, Outcome};

const URL_VARIABLE: &str = "PERFLANE_MONGODB_URL";

/// YCSB's long options have one dash, which clap cannot read, so they are parsed in a second step.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Args {
    /// YCSB's arguments, as in `run -P a -threads 8`; `perflane load --help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// Benchmark MongoDB with YCSB's core workloads
#[derive(Parser)]
#[command(
    bin_name = "perflane load",
    no_binary_name = true,
    arg_required_else_help = true,
    args_override_self = true,
    after_help = "\
Examples:
  perflane load load -P a -p recordcount=100000 -threads 8
  perflane load run -P a -p recordcount=100000 -p operationcount=0 -p maxexecutiontime=60 -threads 8 -s

The server is the property mongodb.url, else $PERFLANE_MONGODB_URL, else localhost:27017."
)]
struct Options {
    phase: PhaseName,
    /// Accepted as YCSB takes it
    #[arg(value_parser = ["mongodb"])]
    database: Option<String>,
    /// A property file, or a built-in workload: a (50% reads), b (95%) or c (100%)
    #[arg(short = 'P', value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Set one property, over those of the files
    #[arg(short = 'p', value_name = "KEY=VALUE", value_parser = key_and_value)]
    settings: Vec<(String, String)>,
    /// Operations in flight at once; also -threads
    #[arg(long, value_name = "N")]
    threads: Option<String>,
    /// Operations a second to aim for, over all threads; also -target
    #[arg(long, value_name = "N")]
    target: Option<String>,
    /// Print a status line to stderr every status.interval seconds
    #[arg(short = 's')]
    status: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum PhaseName {
    /// Insert the records
    Load,
    /// Run the mix of operations against them
    Run,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let options = Options::parse_from(args.arguments.iter().map(|word| match word.as_str() {
        "-threads" => "--threads",
        "-target" => "--target",
        other => other,
    }));
    let workload = options.workload().map_err(Failure::bad_input)?;
    if !workload.ignored().is_empty() {
        let ignored = workload.ignored().join(", ");
        note(format!(
            "warning: these properties have no effect: {ignored}"
        ));
    }
    let heading = options.heading(workload.threads());
    let benchmark = Benchmark::connect(workload)
        .await
        .map_err(|error| match error {
            ConnectError::Url(_) => Failure::bad_input(error),
            ConnectError::Server { .. } => Failure::infrastructure(error),
        })?;

    let print = |text: String| std::io::stdout().write_all(text.as_bytes());
    print(heading).map_err(Failure::infrastructure)?;
    let interrupt = async {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    };
    let show = |status| {
        if options.status {
            note(format!("{status}"));
        }
    };
    let (report, ending) = benchmark.run(interrupt, show).await;
    print(report.to_string()).map_err(Failure::infrastructure)?;
    match ending {
        Ending::Passed => Ok(Exit::Passed),
        Ending::Failed(why) => {
            note(format!("error: {why}"));
            Ok(Exit::Failed)
        }
        Ending::ServerLost(why) => Err(Failure::infrastructure(why)),
        Ending::Interrupted => Err(Failure::infrastructure("interrupted")),
    }
}

impl Options {
    fn workload(&self) -> Result<Workload, InputError> {
        let mut properties = Properties::default();
        if let Some(url) = std::env::var(URL_VARIABLE)
            .ok()
            .filter(|url| !url.is_empty())
        {
            properties.set("mongodb.url", &url, URL_VARIABLE);
        }
        for file in &self.files {
            properties.read(file)?;
        }
        for (key, value) in &self.settings {
            properties.set(key, value, "-p");
        }
        if let Some(threads) = &self.threads {
            properties.set("threadcount", threads, "-threads");
        }
        if let Some(target) = &self.target {
            properties.set("target", target, "-target");
        }
        let phase = match self.phase {
            PhaseName::Load => Phase::Load,
            PhaseName::Run => Phase::Run,
        };
        Workload::new(phase, properties)
    }

    /// Readers of YCSB's output know it by its first line and take the threads from its second,
    /// so those are there even when a file set them.
    fn heading(&self, threads: u32) -> String {
        let mut words = vec![format!("-db mongodb -threads {threads}")];
        words.extend(
            self.files
                .iter()
                .map(|file| format!("-P {}", file.display())),
        );
        words.extend(self.settings.iter().map(|(key, value)| {
            let secret =
                value.contains('@') || format!("{key}{value}").to_lowercase().contains("password");
            format!("-p {key}={}", if secret { "(hidden)" } else { value })
        }));
        words.extend(self.target.iter().map(|target| format!("-target {target}")));
        words.push(match self.phase {
            PhaseName::Load => "-load".to_owned(),
            PhaseName::Run => "-t".to_owned(),
        });
        format!(
            "YCSB Client format, written by perflane {}\nCommand line: {}\n",
            env!("CARGO_PKG_VERSION"),
            words.join(" ").replace(['\r', '\n'], " ")
        )
    }
}

fn key_and_value(setting: &str) -> Result<(String, String), &'static str> {
    let (key, value) = setting
        .split_once('=')
        .ok_or("it must look like KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
