//! `perflane cancel`, `perflane promote` and `perflane drain`.

use perflane_dispatcher::views::BuildSummary;
use perflane_fleet::records::{BisectionId, BuildStatus};
use reqwest::Method;

use crate::client::Target;
use crate::console::{print, print_json};
use crate::failure::{Exit, Outcome};
use crate::report::bisection;

#[derive(clap::Args)]
pub(crate) struct CancelArgs {
    /// A build or a bisection
    id: String,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct PromoteArgs {
    /// A build that has not ended
    id: String,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(crate) struct DrainArgs {
    /// A worker, as `status` names it
    worker: String,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn cancel(args: CancelArgs) -> Outcome {
    let client = args.target.connect().await?;
    if BisectionId::parse(&args.id).is_some() {
        let request = client.request(Method::POST, &["bisections", &args.id, "cancel"]);
        bisection::deliver(&client.json(request).await?, args.json);
        return Ok(Exit::Passed);
    }
    let request = client.request(Method::POST, &["builds", &args.id, "cancel"]);
    let build: BuildSummary = client.json(request).await?;
    match (args.json, build.status) {
        (true, _) => print_json(&build),
        (false, BuildStatus::Cancelled) => print(format!("build {} is cancelled", build.id)),
        (false, status) => print(format!("build {} had already ended: {status}", build.id)),
    }
    Ok(Exit::Passed)
}

pub(crate) async fn promote(args: PromoteArgs) -> Outcome {
    let client = args.target.connect().await?;
    let request = client.request(Method::POST, &["builds", &args.id, "promote"]);
    let build: BuildSummary = client.json(request).await?;
    match args.json {
        true => print_json(&build),
        false => print(format!(
            "build {} is now first in lane {}",
            build.id, build.lane
        )),
    }
    Ok(Exit::Passed)
}

pub(crate) async fn drain(args: DrainArgs) -> Outcome {
    let (client, worker) = (args.target.connect().await?, &args.worker);
    client
        .send(client.request(Method::POST, &["workers", worker, "drain"]))
        .await?;
    print(format!(
        "worker {worker} will leave once its current test has ended"
    ));
    Ok(Exit::Passed)
}
