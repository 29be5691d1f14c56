//! The summary that k6 prints, in the layouts before and since release 1.0.

use super::{Entry, Kind};
use crate::metric::{number, unit};
use crate::results::excerpt;

#[derive(Default)]
pub(super) struct Console {
    section: Section,
    /// The metric that a following `{ tag:value }` line or threshold belongs to.
    parent: String,
}

#[derive(Default, PartialEq)]
enum Section {
    #[default]
    Totals,
    Thresholds,
    /// A group or a scenario, which repeats the names of the totals.
    Part,
}

impl Console {
    /// Gives nothing if the line is a metric's and its numbers are not there.
    pub(super) fn read(&mut self, line: &str, entries: &mut Vec<Entry>) -> Option<()> {
        let text = line.trim();
        if let Some(title) = text.strip_prefix("█ ") {
            self.section = match title {
                "THRESHOLDS" => Section::Thresholds,
                _ if title.starts_with("GROUP: ") || title.starts_with("SCENARIO: ") => {
                    Section::Part
                }
                _ => Section::Totals,
            };
            return Some(());
        }
        let crossed = text.starts_with('✗');
        let unmarked = text.trim_start_matches(['✓', '✗']).trim_start();
        let mut add = |name: &str, kind| {
            let name = excerpt(name);
            entries.push(Entry { name, kind });
        };
        if self.section == Section::Thresholds {
            if crossed {
                add(&self.parent, Kind::CrossedThreshold);
            } else if unmarked == text && !text.is_empty() {
                self.parent = excerpt(text);
            }
        } else if self.section == Section::Totals
            && let Some((name, values)) = unmarked.split_once("..: ")
            && let Some(name) = self.full_name(name.trim_end_matches('.'))
            // Another program's `Loading...: done` is not a metric.
            && values.contains(|c: char| c.is_ascii_digit())
        {
            if crossed {
                add(&name, Kind::CrossedThreshold);
            }
            if !name.starts_with("data_received") && !name.starts_with("data_sent") {
                add(&name, kind(values)?);
            }
        }
        Some(())
    }

    fn full_name(&mut self, name: &str) -> Option<String> {
        if let Some(tags) = name
            .strip_prefix("{ ")
            .and_then(|name| name.strip_suffix(" }"))
        {
            return Some(format!("{}{{{tags}}}", self.parent));
        }
        let is_name = !name.is_empty() && !name.contains(char::is_whitespace);
        is_name.then(|| {
            self.parent = excerpt(name);
            self.parent.clone()
        })
    }
}

fn kind(values: &str) -> Option<Kind> {
    let words: Vec<_> = values.split_whitespace().collect();
    Some(match words[..] {
        [share, hits, "out", "of", total] => {
            rate(share, number::parse(hits)?, number::parse(total)?)?
        }
        [share, "✓", hits, "✗", misses] => {
            let hits = number::parse(hits)?;
            rate(share, hits, hits + number::parse(misses)?)?
        }
        [count, rate] if rate.ends_with("/s") => Kind::Counter {
            count: number::parse(count)?,
            per_second: number::parse(rate.strip_suffix("/s")?)?,
        },
        // A gauge has none of the statistics that become metrics.
        [last, least, _] if !last.contains('=') && least.starts_with("min=") => Kind::Trend {
            is_time: false,
            statistics: Vec::new(),
        },
        _ => {
            let is_time = words.iter().any(|word| word.ends_with('s'));
            let statistic = |word: &&str| {
                let (key, value) = word.split_once('=')?;
                let is_plain = !is_time || key == "count";
                let value = if is_plain {
                    number::parse(value)
                } else {
                    millis(value)
                };
                Some((key.to_owned(), value?))
            };
            Kind::Trend {
                is_time,
                statistics: words.iter().map(statistic).collect::<Option<_>>()?,
            }
        }
    })
}

/// Counts that do not give the printed percentage have lost digits, as in a line that was cut.
fn rate(share: &str, hits: f64, total: f64) -> Option<Kind> {
    const PRINTED_TO: f64 = 0.011;
    let percent = number::parse(share.strip_suffix('%')?)?;
    let agrees = total == 0.0 || (100.0 * hits / total - percent).abs() <= PRINTED_TO;
    agrees.then_some(Kind::Rate { hits, total })
}

/// A duration as Go prints it, such as `322.11µs` or `1m2s`.
fn millis(text: &str) -> Option<f64> {
    let (mut rest, mut total) = (text, None);
    while !rest.is_empty() {
        let (value, after) = number::split_unit(rest);
        let end = after.find(|c: char| c.is_ascii_digit());
        let (unit, after) = after.split_at(end.unwrap_or(after.len()));
        let unit = if unit == "m" { "min" } else { unit };
        *total.get_or_insert(0.0) += unit::convert(number::parse(value)?, unit, "ms")?;
        rest = after;
    }
    total
}
