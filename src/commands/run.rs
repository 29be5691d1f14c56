//! `perflane run`: a dispatcher and workers in one process, for as long as its builds take.

use std::path::PathBuf;
use std::time::Duration;

use perflane_dispatcher::Duties;
use perflane_dispatcher::intake::Listing;
use perflane_fleet::Fleet;
use perflane_fleet::lanes::LanesInForce;
use perflane_worker::Signals;
use reqwest::Method;
use tokio_util::sync::CancellationToken;

use crate::address::{Address, Holder};
use crate::client::Client;
use crate::console::note;
use crate::direct::names_dispatcher;
use crate::failure::{Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::preflight::Preflight;
use crate::report::Outputs;
use crate::settings::{self, given};
use crate::submitting::{self, LocalBuild};
use crate::worker_setup::WorkerSetup;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Build files, or the names of builds in the library, such as quickstart
    #[arg(required = true, value_name = "BUILD")]
    builds: Vec<PathBuf>,
    /// The API token, if a dispatcher has the state open
    #[arg(long, env = "PERFLANE_TOKEN", hide_env_values = true, hide = true)]
    token: Option<String>,
    #[command(flatten)]
    preflight: Preflight,
    #[command(flatten)]
    outputs: Outputs,
}

pub(crate) async fn run(mut args: Args) -> Outcome {
    let ready = args
        .preflight
        .check_builds(&args.builds, Listing::Run)
        .await?;
    let builds = ready.builds.into_iter().map(|(build, _)| build).collect();
    let settings = &args.preflight.settings;
    if names_dispatcher() {
        note(format!(
            "`run` uses {}; `perflane submit` sends a build to PERFLANE_URL",
            settings.describe_store()
        ));
    }
    args.outputs.prepare()?;
    let mut said = false;
    loop {
        if let Some(fleet) = settings.try_fleet().await? {
            return args.host(fleet, ready.lanes, builds, ready.workers).await;
        }
        match Address::find(&settings.state(), Holder::Embedded) {
            Some(address) if address.stays => {
                note("a dispatcher has this state open, so its lanes and workers run the builds");
                let token = address.token.or(given(&args.token).map(str::to_owned));
                return args
                    .attend(&Client::new(&address.url, token)?, builds)
                    .await;
            }
            Some(_) if !std::mem::replace(&mut said, true) => {
                note("waiting for another `perflane run`; set PERFLANE_STATE to run beside it");
            }
            _ => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

impl Args {
    async fn host(
        &self,
        fleet: Fleet,
        lanes: LanesInForce,
        mut builds: Vec<LocalBuild>,
        workers: usize,
    ) -> Outcome {
        let settings = &self.preflight.settings;
        // Running from a directory without a lanes file must not shorten how long builds are kept.
        let lanes = match (self.preflight.lanes_file(), fleet.lanes().await?) {
            (None, Some(old)) => settings::built_in_lanes(old.settings.retention)?,
            _ => lanes,
        };
        fleet.apply_lanes(lanes).await?;
        for build in fleet.open_builds().await?.iter().filter(|b| b.attended) {
            fleet
                .cancel(&build.id, "the `perflane run` that started it is gone")
                .await?;
        }
        let dispatcher = settings.dispatcher(fleet.clone()).await?;
        let mut duties = Duties::default();
        duties.artifacts = Some(dispatcher.artifacts().clone());
        let (client, address) = Client::of_own(dispatcher).await?;
        let state = settings.state();
        let left = address.leave(&state, Holder::Embedded);
        let _address = left.map_err(|cause| Failure::file(&state, cause))?;
        let worker_setup = WorkerSetup {
            settings: settings.clone(),
            worker_options: self.preflight.worker_options.clone(),
            queue: settings.queue().await?,
            fleet,
        };
        let (signals, stop) = (Signals::default(), CancellationToken::new());
        let workers = worker_setup.start(workers, &signals).await?;
        let leader = perflane_dispatcher::lead(
            worker_setup.fleet.clone(),
            worker_setup.queue,
            duties,
            stop.clone(),
        );
        for build in &mut builds {
            build.gathered.submission.attended = true;
        }
        let mut leader = tokio::spawn(leader);
        let outcome = tokio::select! {
            outcome = self.attend(&client, builds) => outcome,
            Ok(Err(error)) = &mut leader => Err(error.into()),
        };
        signals.abort();
        workers.join_all().await;
        if let Err(error) = perflane_dispatcher::trends::record_due(&worker_setup.fleet).await {
            note(format!("warning: metrics wait to be recorded: {error}"));
        }
        stop.cancel();
        outcome
    }

    /// Submits the builds and waits until they end. An interrupt cancels them.
    async fn attend(&self, client: &Client, builds: Vec<LocalBuild>) -> Outcome {
        let (mut interrupts, mut ids) = (Interrupts::catch()?, Vec::new());
        for build in builds {
            ids.push(submitting::submit(client, build).await?.summary.id);
        }
        let cancel = async {
            interrupts.next().await;
            note("cancelling, and tearing down");
            for id in &ids {
                client
                    .send(client.request(Method::POST, &["builds", id, "cancel"]))
                    .await?;
            }
            interrupts.next().await;
            Err(Failure::infrastructure("interrupted"))
        };
        tokio::select! {
            outcome = self.outputs.await_builds(client, &ids) => outcome,
            outcome = cancel => outcome,
        }
    }
}
