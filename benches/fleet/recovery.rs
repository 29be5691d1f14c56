//! How soon work goes on after a process has died or been restarted.

use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use perflane_scheduler::BuildId;
use perflane_worker::Signals;
use serde_json::json;

use crate::bench::{Bench, until};
use crate::{Result, no_op};

const LOCK_TTL: Duration = Duration::from_secs(5);
/// The deaths of the rounds are spread over the time between two renewals of a lock.
const ROUNDS: u32 = 5;
const TESTS: usize = 50_000;

impl Bench {
    /// Submits a test that notes each of its starts and never ends.
    fn submit_endless(&self) -> Result {
        let cmd = format!("echo >> {}; sleep 1d", self.path("starts").display());
        let build = json!({"project": "bench", "tasks": [{"name": "t", "cmd": cmd}]});
        self.write("build.yml", build)?;
        self.perflane(&["submit", "build.yml"]).map(drop)
    }

    async fn await_starts(&self, count: u64) -> Result {
        until(async || {
            Ok(self
                .path("starts")
                .metadata()
                .is_ok_and(|f| f.len() >= count))
        })
        .await
    }
}

pub(crate) async fn deaths() -> Result {
    let lanes = format!("lanes: [{{name: a}}]\nworkers: {{lock_ttl: {LOCK_TTL:?}}}");
    let (mut of_worker, mut of_leader) = (Duration::ZERO, Duration::ZERO);
    for round in 0..ROUNDS {
        let mut bench = Bench::with_lanes(&lanes, 1).await?;
        bench.submit_endless()?;
        bench.await_starts(1).await?;
        bench.add_worker().await?;
        bench.add_worker().await?;
        bench.add_dispatcher().await?;
        let phase = LOCK_TTL.mul_f64(0.4) * round / ROUNDS;

        tokio::time::sleep(phase).await;
        let died = Instant::now();
        bench.children[1].kill()?;
        bench.await_starts(2).await?;
        of_worker = of_worker.max(died.elapsed());

        tokio::time::sleep(phase).await;
        let died = Instant::now();
        bench.children[0].kill()?;
        bench.submit_endless()?;
        bench.await_starts(3).await?;
        of_leader = of_leader.max(died.elapsed());
    }
    println!("from kill -9 until a test starts, the worst of {ROUNDS}; lock_ttl is {LOCK_TTL:?}");
    for (who, took) in [("a worker: ", of_worker), ("the leader:", of_leader)] {
        let ratio = took.div_duration_f64(LOCK_TTL + Duration::from_secs(2));
        println!("  {who}  {took:.2?}, {ratio:.2} times lock_ttl + 2 s");
    }
    Ok(())
}

/// The build is half done, and a worker waits for the new dispatcher to release the rest.
pub(crate) async fn restart() -> Result {
    let (mut bench, first) = (Bench::start(0).await?, Signals::default());
    let namespace = bench.namespace.clone();
    let mut arrivals = no_op::start(namespace.as_str(), 2, &first).await?;
    bench.write("build.yml", no_op::build(1, TESTS))?;
    let id = bench.perflane(&["submit", "build.yml"])?.0["id"].clone();
    for _ in 0..TESTS / 2 {
        arrivals.recv().await.ok_or("the workers have stopped")?;
    }
    first.drain();
    let id: BuildId = serde_json::from_value(id)?;
    until(async || {
        let jobs = bench.fleet.jobs(&id).await?;
        Ok(bench.fleet.workers().await?.is_empty() && jobs.iter().all(|j| j.ticket().is_none()))
    })
    .await?;

    let (stopped, second) = (Instant::now(), Signals::default());
    kill(
        Pid::from_raw(bench.children[0].id() as i32),
        Signal::SIGTERM,
    )?;
    bench.children[0].wait()?;
    let mut arrivals = no_op::start(namespace.as_str(), 1, &second).await?;
    bench.add_dispatcher().await?;
    let took = arrivals.recv().await.ok_or("the worker has stopped")? - stopped;
    second.abort();
    println!("restarting the dispatcher with a build of {TESTS} tests open");
    println!("  from SIGTERM until the next test starts:  {took:.2?}");
    Ok(())
}
