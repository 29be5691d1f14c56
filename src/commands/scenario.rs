//! `perflane scenario`: the fleet's recent load, in the form that `simulate` reads.

use std::time::Duration;

use perflane_dispatcher::api::Period;
use perflane_fleet::scenario::ScenarioFile;
use perflane_formats::duration;
use reqwest::Method;

use crate::client::Target;
use crate::console::print_json;
use crate::failure::{Exit, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How far to go back
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration::parse)]
    since: Duration,
    /// Changes nothing: a scenario is JSON
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let client = args.target.connect().await?;
    let since_s = Some(args.since.as_secs());
    let request = client
        .request(Method::GET, &["scenario"])
        .query(&Period { since_s })
        .query(&[("detailed", true)]);
    print_json(&client.json::<ScenarioFile>(request).await?);
    Ok(Exit::Passed)
}
