//! What the fleet itself costs, with units that do nothing, beside Celery on the same broker.

use std::process::Command;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::records::{self, TestStatus};
use perflane_scheduler::ClusterKey;
use perflane_worker::{Assignment, Outcome, Runner, Signals, Warmth, Worker};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::bench::{Bench, server, shipped, timed};
use crate::{Result, median};

const WORKERS: usize = 2;
const UNITS: usize = 20_000;
const JOBS: usize = 1_000;
const PINGS: usize = 100;
/// Lets the fleet come to rest between two submissions.
const REST: Duration = Duration::from_millis(60);

/// Starts no process. It tells when each unit reaches it.
struct NoOp(mpsc::UnboundedSender<Instant>);

#[async_trait]
impl Runner for NoOp {
    async fn set_up(&mut self, _: &Assignment<'_>) -> Result<Warmth, Box<Outcome>> {
        let _ = self.0.send(Instant::now());
        Ok(Warmth::Warm)
    }

    async fn run(&mut self, unit: &Assignment<'_>) -> Outcome {
        let mut result = unit.unjudged(TestStatus::Passed, "");
        result.tests[0].duration = Some(Duration::ZERO);
        let spoiled = false;
        Outcome { result, spoiled }
    }

    async fn collect(&mut self, _: &Assignment<'_>) -> Option<ArtifactPath> {
        None
    }

    fn warm(&self) -> Option<(ClusterKey, Duration)> {
        None
    }

    async fn cool(&mut self) {}
}

/// Each task is a job of its own.
fn build(tasks: usize, tests: usize) -> Value {
    let tests: Vec<_> = (0..tests).map(|test| format!("test-{test}")).collect();
    let task = |task| json!({"name": format!("task-{task}"), "cmd": "true", "tests": tests});
    json!({"project": "overhead", "tasks": (0..tasks).map(task).collect::<Vec<_>>()})
}

pub(crate) async fn of_perflane() -> Result {
    let (bench, signals) = (Bench::start(0).await?, Signals::default());
    let (reached, mut arrivals) = mpsc::unbounded_channel();
    for _ in 0..WORKERS {
        let worker = Worker {
            fleet: bench.fleet.clone(),
            queue: bench.queue().await?,
            record: records::Worker::new("bench", None, true),
            runner: Box::new(NoOp(reached.clone())),
            signals: signals.child(),
        };
        tokio::spawn(worker.run());
    }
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
