//! Real workers whose units start no process.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use perflane_fleet::artifacts::ArtifactPath;
use perflane_fleet::records::{self, TestStatus};
use perflane_scheduler::ClusterKey;
use perflane_worker::{Assignment, Outcome, Runner, Signals, Warmth, Worker};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::Result;
use crate::bench::connect;

/// Tells when each unit reaches it.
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
pub(crate) fn build(tasks: usize, tests: usize) -> Value {
    let tests: Vec<_> = (0..tests).map(|test| format!("test-{test}")).collect();
    let task = |task| json!({"name": format!("task-{task}"), "cmd": "true", "tests": tests});
    json!({"project": "overhead", "tasks": (0..tasks).map(task).collect::<Vec<_>>()})
}

/// Starts `count` workers, each with connections of its own. Gives the times at which units reach them.
pub(crate) async fn start(
    namespace: &str,
    count: usize,
    signals: &Signals,
) -> Result<mpsc::UnboundedReceiver<Instant>> {
    let (reached, arrivals) = mpsc::unbounded_channel();
    for _ in 0..count {
        let (fleet, queue) = connect(namespace).await?;
        let worker = Worker {
            fleet,
            queue,
            record: records::Worker::new("bench", None, true),
            runner: Box::new(NoOp(reached.clone())),
            signals: signals.child(),
        };
        tokio::spawn(worker.run());
    }
    Ok(arrivals)
}
