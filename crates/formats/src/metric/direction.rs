//! The one rule for which way a metric improves.

use super::unit;
use crate::perf::Better;

/// Which way `value` improves, for live and imported results alike.
///
/// What `metrics:` or the format `stated` comes first, then the name and unit, then higher. A
/// negative latency is one that a script negated, as DSI's do, so it is better higher.
pub fn direction(stated: Option<Better>, name: &str, unit: Option<&str>, value: f64) -> Better {
    stated.unwrap_or(match implied_direction(name, unit) {
        Some(Better::Lower) if value >= 0.0 => Better::Lower,
        _ => Better::Higher,
    })
}

/// What the name and the unit say about the direction of a positive value, if anything.
pub fn implied_direction(name: &str, unit: Option<&str>) -> Option<Better> {
    let words = words(name);
    let unit_words = unit.map(self::words).unwrap_or_default();
    let by_name = by_words(&words);
    let Some(unit) = unit else { return by_name };
    match unit::direction(unit) {
        // Errors per second are still errors.
        Some(Better::Higher) if counts_faults(&unit_words) || counts_faults(subject(&words)) => {
            Some(Better::Lower)
        }
        // Bytes may be memory that was used or data that was moved, which only the name tells.
        Some(Better::Lower) if unit::is_data(unit) => by_name.or(Some(Better::Lower)),
        Some(better) => Some(better),
        None => by_words(&unit_words).or(by_name),
    }
}

const FAULTS: &[&str] = &[
    "error", "err", "failure", "failed", "fail", "timeout", "retry", "retries", "miss", "misses",
    "loss", "lost", "dropped", "abort", "fault", "deadlock", "rejected",
];
const COSTS: &[&str] = &[
    "latency",
    "latencies",
    "lat",
    "clat",
    "lag",
    "time",
    "duration",
    "elapsed",
    "delay",
    "wait",
    "pause",
    "stall",
    "jitter",
    "rtt",
    "ttfb",
    "runtime",
    "walltime",
    "downtime",
    "overhead",
    "memory",
    "mem",
    "rss",
    "maxrss",
    "heap",
    "footprint",
    "alloc",
    "allocation",
    "allocated",
    "cycle",
    "instruction",
];
const GAINS: &[&str] = &[
    "throughput",
    "bandwidth",
    "ops",
    "iops",
    "qps",
    "tps",
    "rps",
    "tpm",
    "tpmc",
    "fps",
    "bps",
    "kbps",
    "mbps",
    "gbps",
    "rate",
    "speed",
    "speedup",
    "score",
    "hit",
    "success",
    "uptime",
];
/// Words that make the cost after them something else, as in `in_memory` and `free_memory`.
const BEFORE_NO_COST: &[&str] = &["in", "free", "available", "no", "without"];
/// What follows one of these is the condition of a measurement, as in `throughput_at_1ms_latency`.
const CONDITIONS: &[&str] = &["at", "with", "without", "under", "during", "after", "while"];

fn is_in(list: &[&str], word: &str) -> bool {
    list.contains(&word)
        || word
            .strip_suffix('s')
            .is_some_and(|one| list.contains(&one))
}

fn counts_faults(words: &[String]) -> bool {
    let filler = |word: &&String| {
        matches!(&***word, "per" | "rate" | "count" | "total") || unit::is_time(word)
    };
    let last = words.iter().rev().find(|word| !filler(word));
    last.is_some_and(|word| is_in(FAULTS, word))
}

fn subject(words: &[String]) -> &[String] {
    let condition = (1..words.len()).find(|at| CONDITIONS.contains(&&*words[*at]));
    &words[..condition.unwrap_or(words.len())]
}

/// The last word with a meaning decides, since English puts the thing itself last.
fn by_words(all: &[String]) -> Option<Better> {
    let words = subject(all);
    if counts_faults(words) {
        return Some(Better::Lower);
    }
    let by_subject = (0..words.len()).rev().find_map(|at| meaning(words, at));
    // A name such as `reads_after_restart_ms` still ends in its unit.
    by_subject.or_else(|| {
        let last = all.len().checked_sub(1)?;
        unit::is_time(&all[last]).then(|| meaning(all, last))?
    })
}

fn meaning(words: &[String], at: usize) -> Option<Better> {
    let word = &*words[at];
    let before = at.checked_sub(1).map_or("", |at| &*words[at]);
    let after = words.get(at + 1).map_or("", String::as_str);
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit()) && !word.is_empty();
    if unit::is_time(word) {
        // After a number it is a parameter, as in `sleep_10_ms`. `min` is more often a minimum.
        let unclear = matches!(word, "min" | "h" | "ps" | "micro" | "nano" | "second");
        let last = after.is_empty() || after == "per";
        return match before {
            "per" => Some(Better::Higher),
            _ if is_number(before) || unclear => None,
            _ if matches!(word, "s" | "sec") && at > 0 && !is_in(COSTS, before) => {
                // `ops_s` and `reads_sec` are rates, and `startup_s` is a time.
                let rate = before.ends_with('s') || is_in(GAINS, before) || unit::is_data(before);
                last.then_some(if rate { Better::Higher } else { Better::Lower })
            }
            _ if matches!(word, "s" | "us") && !last => None,
            _ => Some(Better::Lower),
        };
    }
    if before == "per" {
        return None;
    }
    if is_in(GAINS, word) {
        return Some(Better::Higher);
    }
    if !is_in(COSTS, word) && !is_in(FAULTS, word) {
        return None;
    }
    if BEFORE_NO_COST.contains(&before) {
        return (before == "free" || before == "available").then_some(Better::Higher);
    }
    let other_thing = matches!(after, "series" | "zone" | "range" | "free" | "available");
    (!other_thing).then_some(Better::Lower)
}

/// Lower-case words, split at punctuation and capitals. A `/` before a time reads as `per`.
fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for c in name.chars() {
        if c.is_alphanumeric() {
            let capital = c.is_uppercase() && (previous.is_lowercase() || previous.is_numeric());
            if previous == '/' {
                words.push("/".into());
            }
            match words.last_mut() {
                Some(word) if previous.is_alphanumeric() && !capital => {
                    word.extend(c.to_lowercase())
                }
                _ => words.push(c.to_lowercase().collect()),
            }
        }
        previous = c;
    }
    for at in 1..words.len() {
        if words[at - 1] == "/" && (unit::is_time(&words[at]) || words[at] == "op") {
            words[at - 1] = "per".into();
        }
    }
    words.retain(|word| word != "/");
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_are_better_lower() {
        let names = "p99_latency_ms,p99Latency,replication lag,startup_time,time_to_first_byte,\
                     peak_memory_mb,max_rss,errors,error_rate,errors_per_sec,gc_pause,p99_ms,\
                     build_seconds,startup_s,ns_per_op,ns/op,allocs/op,latency_at_1000_qps,\
                     cache_misses,ops_latency,fio_latency_test_read_clat_mean,latency_min,\
                     reads_after_restart_ms,time_per_request,95th_read_latency_us";
        for name in names.split(',') {
            assert_eq!(direction(None, name, None, 1.0), Better::Lower, "{name}");
        }
    }

    #[test]
    fn a_word_inside_another_or_in_a_condition_does_not_count() {
        let names = "ops_per_sec,reads/s,inserts,flag_updates,translate,timestamp_inserts,\
                     time_series_insert,in_memory_reads,free_memory,memory_bandwidth,reads_sec,\
                     throughput_at_10ms_latency,low_latency_ops_per_sec,sleep_10_ms,mb_s,\
                     cache_hit_rate,queries_per_min,inserts_with_errors,second_index,plateau";
        for name in names.split(',') {
            assert_eq!(direction(None, name, None, 1.0), Better::Higher, "{name}");
        }
    }

    #[test]
    fn the_unit_comes_before_the_name() {
        for (name, unit, better) in [
            ("throughput_test", "ms", Better::Lower),
            ("latency_test", "ops/s", Better::Higher),
            ("errors", "1/s", Better::Lower),
            ("x", "errors/s", Better::Lower),
            ("x", "allocs/op", Better::Lower),
            ("index", "MiB", Better::Lower),
            ("free_memory", "MiB", Better::Higher),
            ("packet_loss", "%", Better::Lower),
        ] {
            assert_eq!(direction(None, name, Some(unit), 1.0), better, "{name}");
        }
    }

    #[test]
    fn a_negated_latency_is_better_higher_unless_stated() {
        assert_eq!(direction(None, "latency", None, -20.0), Better::Higher);
        let stated = Some(Better::Lower);
        assert_eq!(direction(stated, "skew", None, -20.0), Better::Lower);
    }
}
