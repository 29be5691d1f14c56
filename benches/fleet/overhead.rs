//! What the fleet itself costs, with units that do nothing, beside Celery on the same broker.

use std::process::Command;
use std::time::{Duration, Instant};

use perflane_worker::Signals;

use crate::bench::{Bench, server, shipped, timed};
use crate::no_op::{self, build};
use crate::{Result, median};

const WORKERS: usize = 2;
const UNITS: usize = 20_000;
const JOBS: usize = 1_000;
const PINGS: usize = 100;
/// Lets the fleet come to rest between two submissions.
const REST: Duration = Duration::from_millis(60);

pub(crate) async fn of_perflane() -> Result {
    let (bench, signals) = (Bench::start(0).await?, Signals::default());
    let mut arrivals = no_op::start(bench.namespace.as_str(), WORKERS, &signals).await?;
    // Queues are declared on first use.
    bench.run(&build(10, 1))?;

    let (http, url) = (
        reqwest::Client::new(),
        format!("{}/api/v1/builds", bench.url),
    );
    let mut waits = Vec::new();
    for _ in 0..PINGS {
        tokio::time::sleep(REST).await;
        while arrivals.try_recv().is_ok() {}
        let sent = Instant::now();
        http.post(&url)
            .json(&build(1, 1))
            .send()
            .await?
            .error_for_status()?;
        let claimed = arrivals.recv().await.ok_or("the workers have stopped")?;
        waits.push((claimed - sent).as_secs_f64() * 1e3);
    }
    let units = UNITS as f64 / bench.run(&build(1, UNITS))?.1;
    let jobs = JOBS as f64 / bench.run(&build(JOBS, 1))?.1;
    signals.abort();
    drop(bench);

    let with_bash = UNITS / 10;
    let commands = with_bash as f64 / Bench::start(WORKERS).await?.run(&build(1, with_bash))?.1;
    println!("perflane, {WORKERS} workers, from submission to stored results");
    println!("  no-op units a second:       {units:.0} ({commands:.0} with a bash for each)");
    println!("  single-unit jobs a second:  {jobs:.0}");
    println!(
        "  idle, submit to claim:      {:.1} ms median",
        median(waits)
    );
    Ok(())
}

pub(crate) fn of_celery() -> Result {
    let mut python = Command::new("python3");
    python.args(["-B", &shipped("benches/celery_peer.py")]);
    print!("{}", timed(python.env("BROKER_URL", server("AMQP")?))?.0);
    Ok(())
}
