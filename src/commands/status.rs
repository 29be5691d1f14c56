//! `perflane status`: the fleet, or one build.

use perflane_dispatcher::views::FleetView;

use crate::client::Target;
use crate::console::{print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::report::{Outputs, describe_fleet};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A build [default: the whole fleet]
    id: Option<String>,
    /// List every test or worker, however many there are
    #[arg(long)]
    all: bool,
    /// Wait for the build to end, and exit with its result
    #[arg(long, requires = "id")]
    wait: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let client = args.target.connect().await?;
    match args.id {
        Some(_) if args.wait && client.is_alone => {
            return Err(Failure::infrastructure(
                "no dispatcher is running here to wait for",
            ));
        }
        Some(id) if args.wait => return args.outputs.await_builds(&client, &[id]).await,
        Some(id) => args
            .outputs
            .deliver(&[client.get(&["builds", &id]).await?], args.all)?,
        None if args.outputs.has_files() => {
            return Err(Failure::bad_input("--junit and --report need a build's id"));
        }
        None => {
            let fleet: FleetView = client.get(&["fleet"]).await?;
            match args.outputs.json {
                true => print_json(&fleet),
                false => print(describe_fleet(&fleet, args.all)),
            }
        }
    }
    Ok(Exit::Passed)
}
