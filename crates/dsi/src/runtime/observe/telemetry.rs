//! The telemetry of one machine during one test.

use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_formats::telemetry::{HostTelemetry, Interval};
use tokio_util::sync::CancellationToken;

use super::counters::{Counters, TICKS_PER_SECOND};
use super::processes::Processes;
use super::{name_of, source};
use crate::base::error::Result;
use crate::host::Host;

/// The kernel counts CPU time in hundredths of a second, which says nothing of a shorter test.
const SHORTEST_TEST: Duration = Duration::from_millis(100);
/// Processes are first listed this far into a test, so that short tests do not pay for the list.
const LIST_PROCESSES_AFTER: Duration = Duration::from_millis(200);
/// Over a shorter time, a few ticks would already pass the limits below.
const SHORTEST_JUDGED: Duration = Duration::from_millis(500);
const MOST_INTERVALS: usize = 120;
/// A host is disturbed from these parts of all its cores on.
const STOLEN_PERCENT: f64 = 5.0;
const OTHERS_PERCENT: f64 = 15.0;
const OTHERS_NAMED: usize = 3;

pub(super) struct Recording {
    host: Arc<dyn Host>,
    families: Vec<u64>,
    first: Result<Counters>,
}

impl Recording {
    pub(super) async fn begin(
        host: &Arc<dyn Host>,
        families: &[u64],
        cancel: &CancellationToken,
    ) -> Self {
        Self {
            first: source::counters(&**host, cancel).await,
            host: host.clone(),
            families: families.to_vec(),
        }
    }

    /// None for a test that is too short to measure.
    pub(super) async fn follow(
        self,
        over: &CancellationToken,
        cancel: &CancellationToken,
    ) -> Result<Option<HostTelemetry>> {
        let shortest = over.run_until_cancelled(tokio::time::sleep(SHORTEST_TEST));
        if shortest.await.is_none() {
            return Ok(None);
        }
        let recorded = self.record(over, cancel).await.map(Some);
        recorded.map_err(|e| e.within(format!("no telemetry of {}", name_of(&*self.host))))
    }

    async fn record(
        &self,
        over: &CancellationToken,
        cancel: &CancellationToken,
    ) -> Result<HostTelemetry> {
        let (host, mut timeline) = (&*self.host, Timeline::new(self.first.clone()?));
        let (stop, mut take) = (cancel.child_token(), |reading| timeline.add(reading));
        let last = async {
            over.cancelled().await;
            let last = source::counters(host, cancel).await;
            stop.cancel();
            last
        };
        let readings = source::keep_reading(host, &mut take, &stop);
        let (last, others, ()) = tokio::join!(last, self.others(over, cancel), readings);
        let last = last?;
        let is_judged = last.at - timeline.kept[0].at >= SHORTEST_JUDGED.as_secs_f64();
        let mut telemetry = timeline.end(last);
        name_of(host).clone_into(&mut telemetry.host);
        if is_judged {
            let stolen = telemetry.usage.cpu_steal_percent;
            telemetry.disturbed = disturbance(stolen, &others.unwrap_or_default(), last.cores);
        }
        Ok(telemetry)
    }

    /// The cores that processes other than the task's kept busy, by name, the most first.
    async fn others(
        &self,
        over: &CancellationToken,
        cancel: &CancellationToken,
    ) -> Option<Vec<(String, f64)>> {
        let list = async || -> Option<(Instant, Processes)> {
            let listed = source::processes(&*self.host, &self.families, cancel).await;
            Some((Instant::now(), listed.ok()?))
        };
        let pause = tokio::time::sleep(LIST_PROCESSES_AFTER - SHORTEST_TEST);
        over.run_until_cancelled(pause).await?;
        let (since, earlier) = list().await?;
        over.cancelled().await;
        (since.elapsed() >= SHORTEST_JUDGED).then_some(())?;
        let (until, later) = list().await?;
        let ticks_of_a_core = (until - since).as_secs_f64() * TICKS_PER_SECOND as f64;
        let cores = |(name, ticks): (&str, u64)| (name.to_owned(), ticks as f64 / ticks_of_a_core);
        Some(
            later
                .others_since(&earlier)
                .into_iter()
                .map(cores)
                .collect(),
        )
    }
}

fn disturbance(stolen_percent: f64, others: &[(String, f64)], cores: usize) -> Option<String> {
    let mut causes = Vec::new();
    if stolen_percent >= STOLEN_PERCENT {
        causes.push(format!(
            "the hypervisor took {stolen_percent:.0}% of its CPU time"
        ));
    }
    let busy: f64 = others.iter().map(|(_, cores)| cores).sum();
    let percent = (100.0 * busy / cores.max(1) as f64).min(100.0);
    if percent >= OTHERS_PERCENT {
        let notable = others
            .iter()
            .filter(|(_, cores)| *cores >= others[0].1 / 10.0);
        let names: Vec<_> = notable
            .take(OTHERS_NAMED)
            .map(|(name, _)| &**name)
            .collect();
        let names = names.join(", ");
        causes.push(format!(
            "other processes used {percent:.0}% of its CPU time ({names})"
        ));
    }
    (!causes.is_empty()).then(|| causes.join(", and "))
}

/// Readings at even intervals, in constant memory: when it is full, every other one is dropped.
/// That loses no usage, as the counters only add up.
struct Timeline {
    /// Each has the most memory that was in use since the one before.
    kept: Vec<Counters>,
    readings_per_interval: usize,
    readings_since: usize,
    most_memory_since: u64,
}

impl Timeline {
    fn new(first: Counters) -> Self {
        Self {
            kept: vec![first],
            readings_per_interval: 1,
            readings_since: 0,
            most_memory_since: 0,
        }
    }

    fn add(&mut self, mut reading: Counters) {
        self.most_memory_since = self.most_memory_since.max(reading.memory);
        self.readings_since += 1;
        if self.readings_since < self.readings_per_interval {
            return;
        }
        (reading.memory, self.readings_since) = (std::mem::take(&mut self.most_memory_since), 0);
        self.kept.push(reading);
        if self.kept.len() > MOST_INTERVALS {
            let merge = |pair: &[Counters]| {
                let mut later = pair[1];
                later.memory = later.memory.max(pair[0].memory);
                later
            };
            let merged: Vec<_> = self.kept[1..].chunks_exact(2).map(merge).collect();
            self.kept.splice(1.., merged);
            self.readings_per_interval *= 2;
        }
    }

    fn end(mut self, mut last: Counters) -> HostTelemetry {
        last.memory = last.memory.max(self.most_memory_since);
        // The rest of a second joins the interval before it.
        let is_just_before =
            |reading: &Counters| last.at - reading.at < SHORTEST_TEST.as_secs_f64();
        if self.kept.len() > 1
            && let Some(before) = self.kept.pop_if(|reading| is_just_before(reading))
        {
            last.memory = last.memory.max(before.memory);
        }
        self.kept.push(last);
        let (first, mut telemetry) = (&self.kept[0], HostTelemetry::default());
        telemetry.usage = last.usage_since(first);
        telemetry.usage.memory_bytes = self.kept.iter().map(|c| c.memory).max().unwrap_or(0);
        let interval = |ends: &[Counters]| {
            let mut interval = Interval::default();
            interval.until_s = (100.0 * (ends[1].at - first.at)).round() / 100.0;
            interval.usage = ends[1].usage_since(&ends[0]);
            interval
        };
        if self.kept.len() > 2 {
            telemetry.timeline = self.kept.windows(2).map(interval).collect();
        }
        telemetry
    }
}

#[cfg(test)]
mod tests {
    use super::super::counters::tests::counters;
    use super::*;

    #[test]
    fn a_long_test_keeps_few_readings_and_its_peak() {
        let blank = counters(0.0, [0; 3], 0);
        let reading = |second: u32| {
            let mut reading = blank;
            (reading.at, reading.memory) = (second.into(), if second == 777 { 9 } else { 1 });
            reading
        };
        let mut timeline = Timeline::new(reading(0));
        for second in 1..100_000 {
            timeline.add(reading(second));
            assert!(timeline.kept.len() <= MOST_INTERVALS);
        }

        let telemetry = timeline.end(reading(100_000));

        let ends: Vec<_> = telemetry.timeline.iter().map(|one| one.until_s).collect();
        assert_eq!(
            (&ends[..2], ends.last()),
            (&[1024.0, 2048.0][..], Some(&100_000.0))
        );
        assert_eq!(telemetry.usage.memory_bytes, 9);
        assert_eq!(telemetry.timeline[0].usage.memory_bytes, 9);
    }

    #[test]
    fn a_host_is_disturbed_by_steal_or_by_others_that_use_much_of_it() {
        let others = [("backup".to_owned(), 0.9), ("cron".to_owned(), 0.01)];
        assert_eq!(disturbance(4.9, &others, 64), None);
        assert_eq!(
            disturbance(12.0, &others, 4).unwrap(),
            "the hypervisor took 12% of its CPU time, and other processes used 23% of its CPU \
             time (backup)"
        );
    }
}
