//! `perflane reap`: removes the clusters that nobody will tear down.

use perflane_aws::{Cloud, Found};
use serde_json::json;

use crate::console::{note, one_line, print, print_json};
use crate::direct::Direct;
use crate::failure::{Exit, Failure, Outcome};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Say what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Where to look [default: where the fleet has launched, and the region of your AWS settings]
    #[arg(long, value_name = "REGION,...", value_delimiter = ',')]
    region: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    direct: Direct,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let settings = args.direct.settings()?;
    perflane_aws::available().map_err(Failure::bad_input)?;
    let fleet = settings.try_fleet().await?;
    if fleet.is_none() {
        note("another process has the state open, so only clusters whose time is up are reaped");
    }
    let cloud = Cloud::new(settings.namespace(), fleet).map_err(Failure::bad_input)?;
    let regions = match args.region.is_empty() {
        true => cloud.regions().await?,
        false => args.region,
    };
    if regions.is_empty() {
        return Err(Failure::bad_input(
            "this fleet has launched nothing; say where to look with --region",
        ));
    }
    let sweep = cloud.reap(&regions, args.dry_run).await?;
    if args.json {
        print_json(
            &json!({"dry_run": args.dry_run, "clusters": sweep.clusters, "errors": sweep.errors}),
        );
    } else if sweep.clusters.is_empty() && sweep.errors.is_empty() {
        print(format!(
            "no cluster of this fleet in {}",
            regions.join(", ")
        ));
    } else {
        sweep.clusters.iter().map(describe).for_each(print);
    }
    match sweep.errors.is_empty() {
        true => Ok(Exit::Passed),
        false => Err(Failure::infrastructure(sweep.errors.join("\n"))),
    }
}

fn describe(found: &Found) -> String {
    let fate = match (found.reason, found.removed) {
        (None, _) => "kept".to_owned(),
        (Some(reason), true) => format!("removed, as {reason}"),
        (Some(reason), false) => format!("to be removed, as {reason}"),
    };
    let Found {
        cluster,
        region,
        owner,
        ..
    } = found;
    let resources = found.resources.join(" ");
    one_line(&format!(
        "{cluster} of {owner} in {region}: {fate} ({resources})"
    ))
    .into_owned()
}
