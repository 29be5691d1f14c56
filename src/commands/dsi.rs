//! `perflane dsi`: the stages of one task, run by hand in a work directory.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Subcommand;
use perflane_dsi::library;
use perflane_dsi::redact::Redactor;
use perflane_dsi::{Context, Stage, TaskOutcome, bootstrap, by_hand};
use serde_json::json;

use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::report::task::{indented, print_outcome, show_progress};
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
    /// Install and start the services: MongoDB, or those of service_setup
    #[command(visible_alias = "service_setup")]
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
        let dir = self.directory.clone();
        context.progress = Arc::new(move |event| show_progress(event, &dir));
        Ok(context)
    }

    fn report(&self, outcome: TaskOutcome) -> Outcome {
        print_outcome(&outcome, self.json);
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
    let names =
        Vec::from_iter(library::modules().map(|module| (module, context.library.names(module))));
    if as_json {
        print_json(&BTreeMap::from_iter(names));
    } else {
        for (module, names) in names.iter().filter(|(_, names)| !names.is_empty()) {
            print(format!("{module}:\n{}", indented(&names.join("\n"))));
        }
    }
    Exit::Passed
}
