//! Runs a phase: its threads, their pace, and when they stop.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mongodb::error::{Error, ErrorKind};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use crate::client::Table;
use crate::error::ConnectError;
use crate::measure::{Operation, Report, Return, Status, Tally};
use crate::requests::Requests;
use crate::workload::{Phase, Workload};

/// A workload with its connections open.
pub struct Benchmark {
    workload: Workload,
    table: Table,
}

/// How a phase ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Passed,
    /// More operations failed than the workload allows.
    Failed(String),
    /// No server answered for as long as the driver would wait.
    ServerLost(String),
    Interrupted,
}

struct Run {
    benchmark: Benchmark,
    start: Instant,
    claimed: AtomicU64,
    inserted: AtomicU64,
    // Held for well under a microsecond per request, so threads need no copies of their own.
    measured: Mutex<Measured>,
}

#[derive(Default)]
struct Measured {
    total: Tally,
    recent: Tally,
    recent_since: Duration,
    first_failure: Option<String>,
}

impl Benchmark {
    pub async fn connect(workload: Workload) -> Result<Self, ConnectError> {
        let table = Table::connect(&workload.server, workload.pace.threads).await?;
        Ok(Self { workload, table })
    }

    /// Runs until the work is done, its time is up or `interrupt` completes.
    pub async fn run(
        self,
        interrupt: impl Future<Output = ()>,
        mut on_status: impl FnMut(Status),
    ) -> (Report, Ending) {
        let run = Arc::new(Run {
            benchmark: self,
            start: Instant::now(),
            claimed: AtomicU64::new(0),
            inserted: AtomicU64::new(0),
            measured: Mutex::default(),
        });
        let pace = &run.benchmark.workload.pace;
        let mut threads: JoinSet<_> = (0..pace.threads).map(|_| run.clone().work()).collect();
        let period = pace.status_interval;
        let mut ticks = tokio::time::interval_at(run.start + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let time_up = tokio::time::sleep(pace.time_limit.unwrap_or_default());
        tokio::pin!(interrupt, time_up);

        let early = loop {
            tokio::select! {
                biased;
                () = &mut interrupt => break Some(Ending::Interrupted),
                () = &mut time_up, if pace.time_limit.is_some() => break None,
                _ = ticks.tick() => on_status(run.status()),
                thread = threads.join_next() => match thread {
                    None => break None,
                    Some(Ok(Ok(()))) => {}
                    Some(Ok(Err(ending))) => break Some(ending),
                    Some(Err(panic)) => std::panic::resume_unwind(panic.into_panic()),
                },
            }
        };
        let report = Report {
            elapsed: run.start.elapsed(),
            tally: run.measured().total.clone(),
        };
        threads.shutdown().await;
        on_status(run.status());
        let ending = early.unwrap_or_else(|| run.verdict(&report.tally));
        (report, ending)
    }
}

impl Run {
    async fn work(self: Arc<Self>) -> Result<(), Ending> {
        let Benchmark { workload, table } = &self.benchmark;
        let pace = &workload.pace;
        let mut requests = Requests::new(workload, &self.inserted);
        loop {
            let first = self.claimed.fetch_add(pace.batch, Ordering::Relaxed);
            if first >= pace.operations {
                return Ok(());
            }
            let count = pace.batch.min(pace.operations - first);
            let (operation, request) = requests.make(first, count);
            if let Some(rate) = pace.per_second {
                let due = Duration::from_secs_f64(first as f64 / rate as f64);
                tokio::time::sleep_until(self.start + due).await;
            }
            let sent = Instant::now();
            let reply = table.send(request).await;
            self.record(operation, count, sent.elapsed(), &reply);
            if let Err(error) = reply {
                self.may_go_on(&error)?;
            }
        }
    }

    fn record(&self, kind: Operation, count: u64, took: Duration, reply: &Result<bool, Error>) {
        let result = match reply {
            Ok(true) => Return::Ok,
            Ok(false) => Return::NotFound,
            Err(_) => Return::Error,
        };
        let mut measured = self.measured();
        measured.total.record(kind, result, count, took);
        measured.recent.record(kind, result, count, took);
        if result != Return::Ok && measured.first_failure.is_none() {
            let cause = reply.as_ref().map_or_else(describe, |_| {
                "no such record; run the load phase first, with the same recordcount".to_owned()
            });
            measured.first_failure = Some(format!("{}: {cause}", kind.label()));
        }
    }

    fn may_go_on(&self, error: &Error) -> Result<(), Ending> {
        if matches!(*error.kind, ErrorKind::ServerSelection { .. }) {
            return Err(Ending::ServerLost(format!("lost MongoDB: {}", error.kind)));
        }
        // A load with holes is of no use, whereas a run's later figures still are.
        let workload = &self.benchmark.workload;
        let failed = self.measured().total.failed();
        if workload.phase == Phase::Load && failed > workload.pace.max_errors {
            return Err(Ending::Failed(format!(
                "the load stopped: {}",
                describe(error)
            )));
        }
        Ok(())
    }

    fn verdict(&self, tally: &Tally) -> Ending {
        let (failed, succeeded) = (tally.failed(), tally.succeeded());
        if failed > self.benchmark.workload.pace.max_errors {
            let first = self.measured().first_failure.take().unwrap_or_default();
            let all = failed + succeeded;
            Ending::Failed(format!(
                "{failed} of {all} operations failed, the first with {first}"
            ))
        } else if succeeded == 0 {
            Ending::Failed("no operation succeeded".to_owned())
        } else {
            Ending::Passed
        }
    }

    fn status(&self) -> Status {
        let mut measured = self.measured();
        let elapsed = self.start.elapsed();
        Status {
            elapsed,
            operations: measured.total.succeeded(),
            span: elapsed - std::mem::replace(&mut measured.recent_since, elapsed),
            recent: std::mem::take(&mut measured.recent),
        }
    }

    fn measured(&self) -> MutexGuard<'_, Measured> {
        self.measured.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn describe(error: &Error) -> String {
    const DUPLICATE_KEY: i32 = 11000;
    let refused = match &*error.kind {
        ErrorKind::InsertMany(failure) => failure.write_errors.iter().flatten().next(),
        _ => None,
    };
    match refused {
        Some(write) if write.code == DUPLICATE_KEY => format!(
            "{}; drop the collection first, or set mongodb.upsert=true",
            write.message
        ),
        Some(write) => write.message.clone(),
        None => error.kind.to_string(),
    }
}
