//! Counts and latencies, and YCSB's two ways of printing them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Operation {
    Read,
    Update,
    Insert,
    Scan,
    ReadModifyWrite,
}

impl Operation {
    pub(crate) const ALL: [Self; 5] = [
        Self::Read,
        Self::Update,
        Self::Insert,
        Self::Scan,
        Self::ReadModifyWrite,
    ];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Read => "READ",
            Self::Update => "UPDATE",
            Self::Insert => "INSERT",
            Self::Scan => "SCAN",
            Self::ReadModifyWrite => "READ-MODIFY-WRITE",
        }
    }
}

/// What YCSB calls an operation's return value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Return {
    Ok,
    NotFound,
    Error,
}

impl Return {
    fn label(self) -> &'static str {
        match self {
            Self::Ok => "OK",
            Self::NotFound => "NOT_FOUND",
            Self::Error => "ERROR",
        }
    }
}

#[derive(Clone, Debug)]
struct Series {
    /// Successful requests only: failures are often quick, and would flatter the latency.
    latencies_us: Histogram<u64>,
    returns: BTreeMap<Return, u64>,
}

impl Default for Series {
    fn default() -> Self {
        Self {
            latencies_us: Histogram::new(3).expect("three significant digits are in range"),
            returns: BTreeMap::new(),
        }
    }
}

/// The measurements of one span of time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally(BTreeMap<Operation, Series>);

impl Tally {
    /// One request, which stood for `count` operations if it was a batch.
    pub(crate) fn record(&mut self, kind: Operation, result: Return, count: u64, took: Duration) {
        let series = self.0.entry(kind).or_default();
        *series.returns.entry(result).or_default() += count;
        if result == Return::Ok {
            // The histogram grows to fit, so it refuses no value that a clock can give.
            let _ = series.latencies_us.record(took.as_micros() as u64);
        }
    }

    fn count(&self, wanted: impl Fn(Return) -> bool) -> u64 {
        let returns = self.0.values().flat_map(|series| &series.returns);
        returns
            .filter(|(result, _)| wanted(**result))
            .map(|(_, count)| count)
            .sum()
    }

    pub(crate) fn succeeded(&self) -> u64 {
        self.count(|result| result == Return::Ok)
    }

    pub(crate) fn failed(&self) -> u64 {
        self.count(|result| result != Return::Ok)
    }

    fn per_second(&self, span: Duration) -> f64 {
        self.succeeded() as f64 / span.as_secs_f64().max(1e-6)
    }
}

/// A progress line, about the time since the previous one.
#[derive(Debug)]
pub struct Status {
    pub(crate) elapsed: Duration,
    pub(crate) operations: u64,
    pub(crate) span: Duration,
    pub(crate) recent: Tally,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            " {} sec: {} operations; {:.2} current ops/sec;",
            self.elapsed.as_secs(),
            self.operations,
            self.recent.per_second(self.span)
        )?;
        for (kind, Series { latencies_us, .. }) in &self.recent.0 {
            write!(
                f,
                " [{}: Count={}, Max={}, Min={}, Avg={:.2}, 99={}]",
                kind.label(),
                latencies_us.len(),
                latencies_us.max(),
                latencies_us.min(),
                latencies_us.mean(),
                latencies_us.value_at_percentile(99.0)
            )?;
        }
        match self.recent.failed() {
            0 => Ok(()),
            failed => write!(f, " [FAILED: Count={failed}]"),
        }
    }
}

/// The measurements of a whole phase. It prints as YCSB's report.
#[derive(Debug)]
pub struct Report {
    pub(crate) elapsed: Duration,
    pub(crate) tally: Tally,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "[OVERALL], RunTime(ms), {}", self.elapsed.as_millis())?;
        let throughput = self.tally.per_second(self.elapsed);
        writeln!(f, "[OVERALL], Throughput(ops/sec), {throughput:.2}")?;
        for (kind, series) in &self.tally.0 {
            let (kind, latencies) = (kind.label(), &series.latencies_us);
            let succeeded = series.returns.get(&Return::Ok).unwrap_or(&0);
            writeln!(f, "[{kind}], Operations, {succeeded}")?;
            if !latencies.is_empty() {
                writeln!(f, "[{kind}], AverageLatency(us), {:.2}", latencies.mean())?;
                writeln!(f, "[{kind}], MinLatency(us), {}", latencies.min())?;
                writeln!(f, "[{kind}], MaxLatency(us), {}", latencies.max())?;
                for percentile in [50, 95, 99] {
                    let value = latencies.value_at_percentile(percentile.into());
                    writeln!(f, "[{kind}], {percentile}thPercentileLatency(us), {value}")?;
                }
            }
            for (result, count) in &series.returns {
                writeln!(f, "[{kind}], Return={}, {count}", result.label())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_count_towards_neither_throughput_nor_latency() {
        let mut tally = Tally::default();
        for micros in 1..=100 {
            tally.record(
                Operation::Read,
                Return::Ok,
                1,
                Duration::from_micros(micros),
            );
        }
        tally.record(Operation::Read, Return::NotFound, 1, Duration::from_secs(9));
        tally.record(Operation::Update, Return::Error, 1, Duration::ZERO);
        let elapsed = Duration::from_secs(2);
        assert_eq!(
            Report { elapsed, tally }.to_string(),
            "\
[OVERALL], RunTime(ms), 2000
[OVERALL], Throughput(ops/sec), 50.00
[READ], Operations, 100
[READ], AverageLatency(us), 50.50
[READ], MinLatency(us), 1
[READ], MaxLatency(us), 100
[READ], 50thPercentileLatency(us), 50
[READ], 95thPercentileLatency(us), 95
[READ], 99thPercentileLatency(us), 99
[READ], Return=OK, 100
[READ], Return=NOT_FOUND, 1
[UPDATE], Operations, 0
[UPDATE], Return=ERROR, 1
"
        );
    }
}
