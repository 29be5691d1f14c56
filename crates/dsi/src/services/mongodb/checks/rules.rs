//! The rules for one file of diagnostic data. They keep counts, never samples.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::lag::Lag;
use crate::reports::evidence::{Windows, clock};
use crate::services::mongodb::ftdc::Chunk;

const CACHE: &str = "serverStatus.wiredTiger.cache.bytes currently in the cache";
const CACHE_LIMIT: &str = "serverStatus.wiredTiger.cache.maximum bytes configured";
/// Newer servers nest the sizes one level deeper.
const OPLOG: [&str; 2] = [
    "local.oplog.rs.stats.size",
    "local.oplog.rs.stats.storageStats.size",
];
const OPLOG_LIMIT: [&str; 2] = [
    "local.oplog.rs.stats.maxSize",
    "local.oplog.rs.stats.storageStats.maxSize",
];
const CONNECTIONS: &str = "serverStatus.connections.current";

/// How far the cache and the oplog may overshoot their configured sizes.
const CACHE_SLACK: f64 = 1.08;
const OPLOG_SLACK: f64 = 1.10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Rule {
    #[serde(rename = "below_configured_cache_size")]
    Cache,
    #[serde(rename = "below_configured_oplog_size")]
    Oplog,
    #[serde(rename = "max_connections")]
    Connections,
    #[serde(rename = "repl_member_state")]
    MemberState,
    #[serde(rename = "ftdc_replica_lag_check")]
    Lag,
}

pub(crate) fn is_needed(path: &str) -> bool {
    ["start", CACHE, CACHE_LIMIT, CONNECTIONS].contains(&path)
        || OPLOG.contains(&path)
        || OPLOG_LIMIT.contains(&path)
        || matches!(member_field(path), Some((_, "state" | "optimeDate")))
}

fn member_field(path: &str) -> Option<(u8, &str)> {
    let (member, field) = path
        .strip_prefix("replSetGetStatus.members.")?
        .split_once('.')?;
    Some((member.parse().ok()?, field))
}

/// One column for each member of the replica set that has `field`.
pub(crate) fn members<'a>(chunk: &'a Chunk, field: &str) -> BTreeMap<u8, &'a [i64]> {
    let column = |(path, values)| {
        member_field(path)
            .filter(|(_, name)| *name == field)
            .map(|(member, _)| (member, values))
    };
    chunk.columns().filter_map(column).collect()
}

fn unhealthy(state: i64) -> Option<&'static str> {
    match state {
        3 => Some("RECOVERING"),
        6 => Some("UNKNOWN"),
        8 => Some("DOWN"),
        9 => Some("ROLLBACK"),
        10 => Some("REMOVED"),
        _ => None,
    }
}

/// The samples that broke one rule.
pub(crate) struct Breach {
    pub(crate) samples: usize,
    pub(crate) first_ms: i64,
    last_ms: i64,
    /// What was wrong with the first of them.
    what: String,
}

pub(crate) struct Judge<'a> {
    rules: &'a BTreeSet<Rule>,
    /// The most client threads that can have been running, if that is known.
    threads: Option<f64>,
    windows: &'a Windows,
    /// What each rule measures against, from the first chunk that has the value.
    limits: BTreeMap<Rule, i64>,
    /// By rule, and by member where the rule is about one.
    pub(crate) breaches: BTreeMap<(Rule, Option<u8>), Breach>,
    pub(crate) lag: Lag,
    pub(crate) samples: usize,
    pub(crate) latest: i64,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(
        rules: &'a BTreeSet<Rule>,
        threads: Option<f64>,
        windows: &'a Windows,
    ) -> Self {
        Self {
            rules,
            threads,
            windows,
            limits: BTreeMap::new(),
            breaches: BTreeMap::new(),
            lag: Lag::default(),
            samples: 0,
            latest: i64::MIN,
        }
    }

    pub(crate) fn observe(&mut self, chunk: &Chunk, times: &[i64]) {
        self.samples += times.len();
        self.latest = times.last().copied().unwrap_or(self.latest);
        let either = |paths: [&str; 2]| paths.into_iter().find_map(|path| chunk.get(path));
        for &rule in self.rules {
            // A rule is skipped if its metrics are missing.
            let _ = match rule {
                Rule::Cache => self.size(
                    rule,
                    "below_configured_cache_size: the cache",
                    CACHE_SLACK,
                    chunk.get(CACHE).zip(chunk.get(CACHE_LIMIT)),
                    times,
                ),
                Rule::Oplog => self.size(
                    rule,
                    "below_configured_oplog_size: the oplog",
                    OPLOG_SLACK,
                    either(OPLOG).zip(either(OPLOG_LIMIT)),
                    times,
                ),
                Rule::Connections => self.connections(chunk, times),
                Rule::MemberState => self.member_states(chunk, times),
                Rule::Lag => self.lag.observe(chunk, times, self.windows),
            };
        }
    }

    fn limit(&mut self, rule: Rule, offered: i64) -> Option<i64> {
        if offered > 0 {
            self.limits.entry(rule).or_insert(offered);
        }
        self.limits.get(&rule).copied()
    }

    fn size(
        &mut self,
        rule: Rule,
        subject: &str,
        slack: f64,
        columns: Option<(&[i64], &[i64])>,
        times: &[i64],
    ) -> Option<()> {
        let (sizes, configured) = columns?;
        let limit = self.limit(rule, *configured.first()?)?;
        for (&time, size) in times
            .iter()
            .zip(sizes)
            .filter(|(_, size)| **size as f64 > slack * limit as f64)
        {
            self.breach(rule, None, time, || {
                format!("{subject} held {size} bytes, over {slack} times the {limit} configured")
            });
        }
        Some(())
    }

    fn connections(&mut self, chunk: &Chunk, times: &[i64]) -> Option<()> {
        let members = self.limit(Rule::Connections, members(chunk, "state").len() as i64)?;
        let threads = self.threads?;
        let margin = if threads <= 20.0 {
            20.0
        } else {
            (1.8 * threads).ceil()
        };
        let allowed = 2.0 * threads + 2.0 + 4.0 * members as f64 + margin;
        for (&time, open) in times
            .iter()
            .zip(chunk.get(CONNECTIONS)?)
            .filter(|(_, open)| **open as f64 > allowed)
        {
            self.breach(Rule::Connections, None, time, || {
                format!("max_connections: {open} connections were open, where {threads} threads and {members} members explain {allowed}")
            });
        }
        Some(())
    }

    fn member_states(&mut self, chunk: &Chunk, times: &[i64]) -> Option<()> {
        for (member, states) in members(chunk, "state") {
            for (&time, &state) in times.iter().zip(states) {
                if let Some(state) = unhealthy(state).filter(|_| self.windows.contain(time)) {
                    self.breach(Rule::MemberState, Some(member), time, || {
                        format!("repl_member_state: member {member} was {state}")
                    });
                }
            }
        }
        Some(())
    }

    fn breach(&mut self, rule: Rule, member: Option<u8>, time: i64, what: impl FnOnce() -> String) {
        let breach = self
            .breaches
            .entry((rule, member))
            .or_insert_with(|| Breach {
                samples: 0,
                first_ms: time,
                last_ms: time,
                what: what(),
            });
        breach.samples += 1;
        breach.last_ms = time;
    }

    /// A line of evidence for each broken rule.
    pub(crate) fn findings(&self) -> Vec<String> {
        let describe = |Breach {
                            samples,
                            first_ms,
                            last_ms,
                            what,
                        }: &Breach| {
            format!(
                "{what}, at {}; {samples} of {} samples fail, the last at {}",
                clock(*first_ms),
                self.samples,
                clock(*last_ms)
            )
        };
        self.breaches
            .values()
            .map(describe)
            .chain(self.lag.findings())
            .collect()
    }
}
