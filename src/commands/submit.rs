//! `perflane submit` and `perflane retry`: the two ways to start a build on a fleet.

use std::path::PathBuf;

use perflane_dispatcher::api::RetryRequest;
use perflane_dispatcher::intake::Listing;
use perflane_dispatcher::views::BuildView;
use perflane_fleet::notify::{self, Channel};
use reqwest::Method;

use crate::checkout;
use crate::client::{Client, Target};
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::report::Outputs;
use crate::settings::given;
use crate::submitting::{self, BuildOptions};

#[derive(clap::Args)]
pub(crate) struct SubmitArgs {
    /// A build file, or the name of a build in the library
    build: PathBuf,
    /// Call back with the result; KIND is json (the default), jenkins-webhook or jenkins-description
    #[arg(long, value_name = "[KIND=]URL")]
    notify: Vec<String>,
    /// The `authToken` of a jenkins-webhook
    #[arg(
        long,
        env = "PERFLANE_NOTIFY_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true
    )]
    notify_token: Option<String>,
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
    /// Wait for the build to end, and exit with its result; the gate and any file of results imply it
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn submit(args: SubmitArgs) -> Outcome {
    let mut build = args.options.gather(
        &args.build,
        &args.start.target.settings.library()?,
        Listing::Run,
    )?;
    let submission = &mut build.gathered.submission;
    checkout::describe(&mut submission.origin, &build.written.origin);
    for text in &args.notify {
        submission
            .notify
            .push(callback(text, given(&args.notify_token))?);
    }
    let client = args.start.connect().await?;
    let build = submitting::submit(&client, build).await?;
    args.start.see_off(&client, build).await
}

/// Not left to clap, whose message would repeat a URL that may be a secret.
fn callback(text: &str, token: Option<&str>) -> Result<notify::Target, Failure> {
    let fault = |cause: &dyn std::fmt::Display| Failure::bad_input(format!("--notify: {cause}"));
    let named = text
        .split_once('=')
        .filter(|(kind, _)| !kind.contains([':', '/']));
    let (kind, url) = named.unwrap_or(("json", text));
    let kind = serde_json::from_value(kind.into()).map_err(|cause| fault(&cause))?;
    let target = notify::Target {
        kind,
        url: Some(url.to_owned()),
        token: token
            .filter(|_| kind == Channel::JenkinsWebhook)
            .map(str::to_owned),
    };
    target.parse().map_err(|cause| fault(&cause))?;
    Ok(target)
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
        self.wait || self.outputs.need_an_end()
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
