//! `perflane run`: a dispatcher and workers in one process, for as long as its builds take.

use std::path::PathBuf;

use perflane_dispatcher::intake::Listing;
use reqwest::Method;

use crate::client::Client;
use crate::console::note;
use crate::direct::names_dispatcher;
use crate::embedded::Embedded;
use crate::failure::{Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::preflight::Preflight;
use crate::report::Outputs;
use crate::settings::given;
use crate::submitting::{self, LocalBuild};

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
    let (mut builds, checked): (Vec<_>, Vec<_>) = ready.builds.into_iter().unzip();
    let settings = &args.preflight.settings;
    if names_dispatcher() {
        note(format!(
            "`run` uses {}; `perflane submit` sends a build to PERFLANE_URL",
            settings.describe_store()
        ));
    }
    args.outputs.prepare()?;
    let embedded = Embedded {
        settings,
        worker_options: &args.preflight.worker_options,
        lanes_file: args.preflight.lanes_file(),
        lanes: ready.lanes,
        workers: ready.workers,
        token: given(&args.token),
        bisects: false,
    };
    let attended = embedded.run(async |client, own| {
        for checked in checked.iter().filter(|_| own.is_some()) {
            args.preflight.worker_options.check_labels(checked)?;
        }
        for build in &mut builds {
            build.gathered.submission.attended = own.is_some();
        }
        args.attend(client, builds).await
    });
    attended.await
}

impl Args {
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
