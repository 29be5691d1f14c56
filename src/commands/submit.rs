//! `perflane submit` and `perflane retry`: the two ways to start a build on a fleet.

use std::path::PathBuf;

use perflane_dispatcher::api::RetryRequest;
use perflane_dispatcher::intake::Listing;
use perflane_dispatcher::views::BuildView;
use reqwest::Method;

use crate::client::{Client, Target};
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::report::Outputs;
use crate::submitting::{self, BuildOptions};

#[derive(clap::Args)]
pub(crate) struct SubmitArgs {
    /// A build file
    build: PathBuf,
    #[command(flatten)]
    options: BuildOptions,
    #[command(flatten)]
    start: Start,
}

#[derive(clap::Args)]
pub(crate) struct RetryArgs {
    /// A build that has ended
    id: String,
    /// Only the tests that did not pass
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    start: Start,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct Start {
    /// Wait for the build to end, and exit with its result; --junit and --report imply it
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn submit(args: SubmitArgs) -> Outcome {
    let gathered = args.options.gather(&args.build, Listing::Run)?;
    let client = args.start.connect().await?;
    let build = submitting::submit(&client, gathered).await?;
    args.start.see_off(&client, build).await
}

pub(crate) async fn retry(args: RetryArgs) -> Outcome {
    let client = args.start.connect().await?;
    let (path, failed) = (["builds", &args.id, "retry"], args.failed);
    let request = || {
        client
            .request(Method::POST, &path)
            .query(&RetryRequest { failed })
    };
    let build = client.start(request).await?;
    submitting::announce(&build);
    args.start.see_off(&client, build).await
}

impl Start {
    fn waits(&self) -> bool {
        self.wait || self.outputs.has_files()
    }

    async fn connect(&self) -> Result<Client, Failure> {
        self.outputs.prepare()?;
        let client = self.target.connect().await?;
        if client.is_alone && self.waits() {
            return Err(Failure::infrastructure(
                "no dispatcher is running here, so nothing would run the build: \
                 set PERFLANE_URL, start `perflane dispatcher`, or use `perflane run`",
            ));
        }
        Ok(client)
    }

    async fn see_off(&self, client: &Client, build: BuildView) -> Outcome {
        let id = build.summary.id.clone();
        if !self.waits() {
            if client.is_alone {
                note("no dispatcher is running here; the build waits for one");
            }
            match self.outputs.json {
                true => print_json(&build),
                false => print(id),
            }
            return Ok(Exit::Passed);
        }
        let mut interrupts = Interrupts::catch()?;
        tokio::select! {
            outcome = self.outputs.await_builds(client, std::slice::from_ref(&id)) => outcome,
            _ = interrupts.next() => Err(Failure::infrastructure(format!(
                "no longer waiting; the build goes on. To stop it: perflane cancel {id}"
            ))),
        }
    }
}
