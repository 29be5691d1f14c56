//! `perflane worker`: one worker of a fleet.

use std::time::Duration;

use perflane_fleet::lanes::WorkerSettings;
use perflane_fleet::{Fleet, retry_store};
use perflane_scheduler::LaneName;
use perflane_worker::{Departure, Signals};

use crate::failure::{Exit, Failure, Outcome};
use crate::interrupts::Interrupts;
use crate::settings::Settings;
use crate::worker_setup::{WorkerOptions, WorkerSetup};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Serve only these lanes
    #[arg(long, value_name = "LANE,...", value_delimiter = ',')]
    only: Option<Vec<LaneName>>,
    /// Stay when idle
    #[arg(long)]
    permanent: bool,
    /// The scaling provider's name for this machine, which is stopped once the worker has left
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Take that name from EC2's metadata service, and hand work back on a spot notice
    #[arg(long, conflicts_with = "machine")]
    on_ec2: bool,
    #[command(flatten)]
    worker_options: WorkerOptions,
    #[command(flatten)]
    settings: Settings,
}

pub(crate) async fn run(args: Args) -> Outcome {
    args.worker_options.check(1, &args.settings)?;
    let fleet = match args.settings.servers()? {
        Some(_) => args.settings.try_fleet().await?,
        None => None,
    };
    let fleet = fleet.ok_or_else(|| {
        Failure::bad_input(
            "a worker needs PERFLANE_AMQP_URL and PERFLANE_REDIS_URL; \
             without servers, use `perflane dispatcher --workers N` or `perflane run`",
        )
    })?;
    let worker_setup = WorkerSetup {
        queue: args.settings.queue().await?,
        settings: args.settings,
        worker_options: args.worker_options,
        fleet,
    };
    let signals = Signals::default();
    Interrupts::catch()?.pass_to(signals.clone());
    let machine = match args.on_ec2 {
        true => Some(crate::cloud::watch_instance(signals.clone()).await?),
        false => args.machine,
    };
    tokio::select! {
        ready = await_lanes(&worker_setup.fleet) => ready?,
        () = signals.stopping() => return Ok(Exit::Passed),
        () = tokio::time::sleep(WorkerSettings::default().idle_timeout), if !args.permanent => {
            return Ok(Exit::Passed);
        }
    }
    let mut worker = worker_setup
        .worker(args.only, args.permanent, signals)
        .await?;
    worker.record.machine = machine;
    match worker.run().await? {
        Departure::Idle => tracing::info!("left the fleet, as there is nothing to do"),
        Departure::Drained => tracing::info!("left the fleet on request"),
    }
    Ok(Exit::Passed)
}

/// Workers and the first dispatcher may start in any order.
async fn await_lanes(fleet: &Fleet) -> Result<(), Failure> {
    if fleet.lanes().await?.is_none() {
        tracing::info!("waiting for a dispatcher to start");
        while retry_store(|| fleet.lanes()).await?.is_none() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
    Ok(())
}
