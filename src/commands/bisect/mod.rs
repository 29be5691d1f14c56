//! `perflane bisect`: finds the commit that made a metric worse, on this machine or on a fleet.

mod files;
mod request;
mod revisions;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use perflane_dispatcher::bisection::{BisectionList, BisectionView};
use perflane_dispatcher::{Dispatcher, intake};
use perflane_formats::metric::Share;
use reqwest::Method;

use self::files::FilesFrom;
use self::request::Request;
use crate::client::{Client, Target};
use crate::console::{note, print, print_json};
use crate::embedded::Embedded;
use crate::failure::{Exit, Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::report::bisection;
use crate::settings;
use crate::submitting::assignment;
use crate::worker_setup::WorkerOptions;

const LOOK_EVERY: Duration = Duration::from_millis(50);
const WITHOUT_A_BUILD: [&str; 3] = ["change", "resume", "list"];

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
#[command(group = clap::ArgGroup::new("of_build").multiple(true).conflicts_with_all(WITHOUT_A_BUILD))]
pub(crate) struct Args {
    /// A build file, or the name of a build in the library
    #[arg(group = "what", requires = "metric")]
    build: Option<PathBuf>,
    /// Take the build, the metric and the revisions from this regression of `perflane trends`
    #[arg(long, group = "what")]
    change: Option<String>,
    /// Go on with a bisection that was stopped, or that --budget gives more runs
    #[arg(long, value_name = "ID", group = "what")]
    resume: Option<String>,
    /// List the newest bisections
    #[arg(long, group = "what")]
    list: bool,
    /// The older end, where the metric is as it should be
    #[arg(long, value_name = "REVISION", group = "of_build")]
    good: Option<String>,
    /// The newer end, where it is worse
    #[arg(long, value_name = "REVISION", group = "of_build")]
    bad: Option<String>,
    /// One a line, oldest first, with both ends [default: the checkout's first-parent history]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["resume", "list"])]
    revisions: Option<PathBuf>,
    /// The metric, as `run` shows it
    #[arg(long, value_name = "NAME", group = "of_build")]
    metric: Option<String>,
    /// Its task, as NAME, VARIANT/NAME or a glob, if several report it
    #[arg(long, group = "of_build")]
    task: Option<String>,
    /// Its test, likewise
    #[arg(long, value_name = "NAME", group = "of_build")]
    test: Option<String>,
    /// Its number of threads, likewise
    #[arg(long, value_name = "N", group = "of_build")]
    threads: Option<u32>,
    /// The smallest change that matters, if the metric has no threshold of its own [default: 5%]
    #[arg(long, value_name = "PERCENT", group = "of_build")]
    threshold: Option<Share>,
    /// How many steps run at once [default: 1]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// The most runs in all [default: 120]
    #[arg(long, value_name = "RUNS")]
    budget: Option<usize>,
    /// Whose version of the build's `files` each step gets [default: the checkout's if the build
    /// reads the revision, or else the revision's]
    #[arg(long, value_name = "WHERE", group = "of_build")]
    files_from: Option<FilesFrom>,
    /// Set a value in `runtime`
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment, group = "of_build")]
    set: Vec<(String, String)>,
    /// Take a CPU profile in every step, so that `explain` can name the function
    #[arg(long, group = "of_build")]
    profile: bool,
    /// In place of the build file's
    #[arg(long, group = "of_build")]
    project: Option<String>,
    /// The lane of the steps, in place of the build file's or the routes'
    #[arg(long, conflicts_with_all = ["resume", "list"])]
    lane: Option<String>,
    /// Print its id and leave it to the fleet; `status ID` shows it
    #[arg(long)]
    no_wait: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// Without a dispatcher: the lanes file [default: lanes.yml here, or else the built-in one]
    #[arg(long, value_name = "FILE")]
    lanes: Option<PathBuf>,
    #[command(flatten)]
    worker_options: WorkerOptions,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    if args.list {
        let list: BisectionList = args.target.connect().await?.get(&["bisections"]).await?;
        match args.json {
            true => print_json(&list),
            false => print(bisection::describe_all(&list.bisections)),
        }
        return Ok(Exit::Passed);
    }
    let request = Request::new(&args)?;
    // A change or an id is looked for where `trends` and `status` found it.
    let is_in_redis = args.build.is_none() && args.target.settings.servers()?.is_some();
    if args.target.has_url() || is_in_redis {
        return args
            .attend(request, &args.target.connect().await?, None)
            .await;
    }
    let settings = args.target.settings.clone().embedded();
    let (lanes_file, workers) = (
        settings::lanes_file(args.lanes.as_deref()),
        args.workers.map_or(1, usize::from),
    );
    args.worker_options.check(workers, &settings)?;
    settings.check_storage().await?;
    let embedded = Embedded {
        settings: &settings,
        worker_options: &args.worker_options,
        lanes_file,
        lanes: settings::lanes(lanes_file)?,
        workers,
        token: args.target.token(),
        bisects: true,
    };
    let attended = embedded.run(async |client, own| args.attend(request, client, own).await);
    attended.await
}

impl Args {
    /// `own` is the dispatcher, if it ends with this process.
    async fn attend(&self, request: Request, client: &Client, own: Option<&Dispatcher>) -> Outcome {
        if self.no_wait && own.is_some() {
            return Err(Failure::bad_input(
                "--no-wait needs a dispatcher: set PERFLANE_URL, or start `perflane dispatcher`",
            ));
        }
        if let (Some(_), Request::Build { build, .. }) = (own, &request) {
            let library = self.target.settings.library()?;
            // The dispatcher reports any other fault of the build.
            if let Ok(checked) = intake::check(&build.gathered.submission, &library) {
                self.worker_options.check_labels(&checked)?;
            }
        }
        let started = request.send(self, client, own.is_some()).await?;
        let id = &started.summary.id;
        announce(&started);
        if self.no_wait {
            match self.json {
                true => print_json(&started),
                false => print(id),
            }
            return Ok(Exit::Passed);
        }
        let mut interrupts = Interrupts::catch()?;
        let ended = tokio::select! {
            ended = bisection::follow(client, id) => ended?,
            _ = interrupts.next() => {
                if own.is_none() {
                    return Err(Failure::infrastructure(format!(
                        "no longer waiting; the bisection goes on. To stop it: perflane cancel {id}"
                    )));
                }
                note("cancelling, and tearing down");
                let cancel = client.request(Method::POST, &["bisections", id, "cancel"]);
                client.json(cancel).await?
            }
        };
        bisection::deliver(&ended, self.json);
        if let Some(dispatcher) = own {
            tokio::select! {
                torn_down = await_teardown(dispatcher) => torn_down?,
                _ = interrupts.next() => {}
            }
        }
        Ok(bisection::exit(&ended))
    }
}

/// Steps may still be running when the verdict comes.
async fn await_teardown(dispatcher: &Dispatcher) -> Result<(), Failure> {
    while dispatcher.cancel_attended_bisections().await? {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    Ok(())
}

fn announce(bisection: &BisectionView) {
    if bisection.ended_at.is_some() {
        return;
    }
    for warning in &bisection.notes {
        note(format!("warning: {warning}"));
    }
    let revisions = match bisection.revisions {
        0 => String::new(),
        count => format!(" {count} revisions,"),
    };
    note(format!(
        "{} runs in lane {}:{revisions} at most {} runs",
        bisection.summary.id, bisection.lane, bisection.budget
    ));
}
