//! `perflane dsi`: the stages of one task, run by hand in a work directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Subcommand;
use perflane_dsi::library::LIBRARY_MODULES;
use perflane_dsi::redact::Redactor;
use perflane_dsi::{
    Blame, Context, Event, Stage, TaskOutcome, TestResult, TestStatus, bootstrap, by_hand,
};
use serde_json::json;

use crate::console::{note, print, print_json, seconds};
use crate::failure::{Exit, Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::settings::{DEFAULT_NAMESPACE, given};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// The work directory
    #[arg(
        short = 'D',
        long,
        global = true,
        default_value = ".",
        value_name = "DIR"
    )]
    directory: PathBuf,
    /// Your library of configurations, layered over the built-in one
    #[arg(
        long,
        global = true,
        env = "PERFLANE_CONFIGURATIONS",
        value_name = "DIR"
    )]
    configurations: Option<String>,
    /// Where local hosts and binaries are kept [default: .perflane in the work directory]
    #[arg(long, global = true, env = "PERFLANE_STATE", value_name = "DIR")]
    state: Option<String>,
    /// Secrets to lay over runtime_secret.yml
    #[arg(long, global = true, value_name = "FILE")]
    secrets: Option<PathBuf>,
    /// Existing machines to use in place of EC2
    #[arg(long, global = true, value_name = "FILE")]
    hosts: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
enum Action {
    /// Run every stage; teardown runs however the others end
    All {
        /// Stages to leave out; skip infrastructure_teardown to keep the cluster
        #[arg(long, value_delimiter = ',', value_name = "STAGE")]
        skip: Vec<Stage>,
    },
    /// Copy in the library files that bootstrap.yml names
    Bootstrap {
        /// A bootstrap file to start from
        #[arg(short, long = "bootstrap-file", value_name = "FILE")]
        bootstrap_file: Option<PathBuf>,
        /// Only list the names in the library
        #[arg(long)]
        list: bool,
    },
    /// Get the hosts
    InfrastructureProvisioning,
    /// Tune the hosts and record what they are
    SystemSetup,
    /// Install what the tests need
    WorkloadSetup,
    /// Install and start the database
    MongodbSetup,
    /// Run the tests
    TestControl,
    /// Check exit statuses, logs, core files and FTDC
    Analysis,
    /// Stop everything and give the hosts back
    InfrastructureTeardown,
    /// Print one resolved value as JSON
    Get {
        /// For example mongodb_setup.meta.mongodb_url
        path: String,
        /// Also tell the file and line of the value, and of each reference in it
        #[arg(long)]
        source: bool,
    },
}

impl From<perflane_dsi::Error> for Failure {
    fn from(error: perflane_dsi::Error) -> Self {
        match error.blame() {
            Blame::Input => Self::bad_input(error),
            Blame::Test => Self::failed(error),
            Blame::Infrastructure | Blame::Cancelled => Self::infrastructure(error),
        }
    }
}

pub(crate) async fn run(args: Args) -> Outcome {
    let (context, dir) = (args.context()?, &args.directory);
    let stage = match &args.action {
        Action::Get { path, source } => return get(&context, dir, path, *source),
        Action::Bootstrap { list: true, .. } => return Ok(list(&context, args.json)),
        Action::Bootstrap { bootstrap_file, .. } => {
            bootstrap::run(dir, &context.library, bootstrap_file.as_deref())
                .map_err(perflane_dsi::Error::from)?;
            return Ok(Exit::Passed);
        }
        Action::All { skip } => {
            cancel_on_signal(&context)?;
            return args.report(by_hand::run_all(&context, dir, skip).await);
        }
        Action::InfrastructureProvisioning => Stage::InfrastructureProvisioning,
        Action::SystemSetup => Stage::SystemSetup,
        Action::WorkloadSetup => Stage::WorkloadSetup,
        Action::MongodbSetup => Stage::MongodbSetup,
        Action::TestControl => Stage::TestControl,
        Action::Analysis => Stage::Analysis,
        Action::InfrastructureTeardown => Stage::InfrastructureTeardown,
    };
    cancel_on_signal(&context)?;
    args.report(by_hand::run_stage(&context, dir, stage).await)
}

impl Args {
    fn context(&self) -> Result<Context, Failure> {
        let library = crate::library::load(self.configurations.as_deref().map(Path::new))?;
        let state = self
            .state
            .as_ref()
            .filter(|state| !state.is_empty())
            .map(PathBuf::from)
            .unwrap_or_else(|| self.directory.join(".perflane"));
        let owner = std::env::var("USER").unwrap_or_else(|_| "perflane".to_owned());
        let mut context = Context::new(owner, state.join("cache"), library);
        context.secrets_file.clone_from(&self.secrets);
        context.hosts_file.clone_from(&self.hosts);
        let namespace = std::env::var("PERFLANE_NAMESPACE").ok();
        let namespace = given(&namespace).unwrap_or(DEFAULT_NAMESPACE);
        context.cloud = crate::cloud::provider(namespace, None);
        context.progress = Arc::new(show_progress);
        Ok(context)
    }

    fn report(&self, outcome: TaskOutcome) -> Outcome {
        if self.json {
            print_json(&to_json(&outcome));
        } else {
            outcome.tests.iter().for_each(print_test);
            for check in &outcome.failed_checks {
                print(format!(
                    "check failed: {}\n{}",
                    check.name,
                    indented(&check.evidence)
                ));
            }
        }
        match outcome.error {
            Some(error) => Err(error.into()),
            None if outcome.passed() => Ok(Exit::Passed),
            None => Ok(Exit::Failed),
        }
    }
}

/// Commands have sessions of their own, so a signal reaches only perflane, which then cleans up.
fn cancel_on_signal(context: &Context) -> Result<(), Failure> {
    let (mut interrupts, cancel) = (Interrupts::catch()?, context.cancel.clone());
    tokio::spawn(async move {
        interrupts.next().await;
        note("cancelling; cleaning up first");
        cancel.cancel();
    });
    Ok(())
}

fn show_progress(event: Event) {
    let line = match event {
        Event::StageStarted(stage) => format!("{stage} ..."),
        Event::StageEnded { stage, elapsed, ok } => format!(
            "{stage} {} after {}",
            if ok { "done" } else { "stopped" },
            seconds(elapsed.as_secs_f64())
        ),
        Event::TestStarted { id, log } => {
            format!("  {id} is running; its output is in {}", log.display())
        }
        Event::TestEnded(test) => format!("  {} {}", test.id, status(&test)),
    };
    note(line);
}

fn status(test: &TestResult) -> &'static str {
    match test.status {
        TestStatus::Passed => "passed",
        TestStatus::Failed => "failed",
        TestStatus::Skipped => "skipped",
        TestStatus::Cancelled => "cancelled",
    }
}

fn print_test(test: &TestResult) {
    match test.status {
        TestStatus::Skipped => print(format!("{}: skipped", test.id)),
        _ => print(format!(
            "{}: {} in {}",
            test.id,
            status(test),
            seconds(test.duration.as_secs_f64())
        )),
    }
    for metric in &test.metrics {
        print(format!(
            "    {:<48} {:>14.2}  threads: {}",
            metric.name, metric.value, metric.threads
        ));
    }
    if let Some(message) = &test.message {
        print(indented(message));
    }
}

fn indented(text: &str) -> String {
    let lines: Vec<_> = text
        .trim()
        .lines()
        .map(|line| format!("    {line}"))
        .collect();
    lines.join("\n")
}

fn to_json(outcome: &TaskOutcome) -> serde_json::Value {
    let tests = outcome.tests.iter().map(|test| {
        json!({
            "name": test.id,
            "status": status(test),
            "duration_s": test.duration.as_secs_f64(),
            "metrics": test.metrics,
            "log": test.log,
            "message": test.message,
        })
    });
    let checks = outcome
        .failed_checks
        .iter()
        .map(|check| json!({"name": check.name, "evidence": check.evidence}));
    json!({
        "tests": tests.collect::<Vec<_>>(),
        "failed_checks": checks.collect::<Vec<_>>(),
        "error": outcome.error.as_ref().map(ToString::to_string),
    })
}

fn get(context: &Context, dir: &Path, path: &str, source: bool) -> Outcome {
    let config = context.config(dir)?;
    let value = config.get(path).map_err(|error| {
        Failure::bad_input(Redactor::for_config(&config).text(&error.to_string()))
    })?;
    let text = if source {
        let sources = config.explain(path).map_err(Failure::bad_input)?;
        serde_json::to_string_pretty(&json!({"value": value, "sources": sources}))
    } else {
        serde_json::to_string_pretty(&value)
    };
    print(text.map_err(Failure::bad_input)?);
    Ok(Exit::Passed)
}

fn list(context: &Context, as_json: bool) -> Exit {
    let names = LIBRARY_MODULES.map(|module| (module, context.library.names(module)));
    if as_json {
        print_json(&BTreeMap::from(names));
    } else {
        for (module, names) in names.iter().filter(|(_, names)| !names.is_empty()) {
            print(format!("{module}:\n{}", indented(&names.join("\n"))));
        }
    }
    Exit::Passed
}
