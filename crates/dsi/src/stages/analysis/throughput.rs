//! Looks for stalls and slow decay in YCSB's status lines.

use perflane_formats::report::Check;

use crate::base::lines::for_each_line;
use crate::config::{Config, ConfigError};
use crate::reports::evidence::{Evidence, base_name, nothing_to_check};

const WARM_UP_S: f64 = 10.0;
/// A stall is throughput under this share of the mean, for at least this long.
const STALL_SHARE: f64 = 0.5;
const STALL_S: f64 = 10.0;
/// Decay is a sliding mean over this long that is under this share of the best one.
const DECAY_S: f64 = 600.0;
const DECAY_SHARE: f64 = 0.7;

#[derive(Clone, Copy)]
struct Point {
    second: f64,
    ops: f64,
}

pub(super) fn check(config: &Config, evidence: &Evidence) -> Result<Vec<Check>, ConfigError> {
    let checks = check_outputs(evidence);
    if !checks.is_empty() {
        return Ok(checks);
    }
    let name = "ycsb-throughput-analysis.0";
    Ok(nothing_to_check(
        name,
        "no output of YCSB",
        may_run_ycsb(config)?,
    ))
}

fn may_run_ycsb(config: &Config) -> Result<bool, ConfigError> {
    for index in 0..config.len("test_control.run")? {
        let kind: Option<String> = config.read_opt(&format!("test_control.run.{index}.type"))?;
        if kind.is_none_or(|kind| kind == "ycsb" || kind == "load") {
            return Ok(true);
        }
    }
    Ok(false)
}

fn check_outputs(evidence: &Evidence) -> Vec<Check> {
    let mut checks = Vec::new();
    for file in evidence
        .files
        .iter()
        .filter(|file| base_name(file).starts_with("test_output.log"))
    {
        let (mut is_ycsb, mut points) = (false, Vec::new());
        let read = for_each_line(&evidence.reports.join(file), |_, line| {
            is_ycsb |= line.contains("YCSB Client");
            points.extend(status(line));
        });
        let faults = match read {
            Ok(()) if !is_ycsb => continue,
            Ok(()) if points.len() < 2 => {
                vec!["there are fewer than two status lines; run YCSB with -s".to_owned()]
            }
            // The clock starts again when one test runs YCSB several times.
            Ok(()) => points
                .chunk_by(|a, b| a.second <= b.second)
                .flat_map(|run| stalls(run).into_iter().chain(decay(run)))
                .collect(),
            Err(error) => vec![format!("cannot read the file: {error}")],
        };
        let text = if faults.is_empty() {
            "throughput was steady".to_owned()
        } else {
            faults.join("\n")
        };
        checks.push(Check::new(
            format!("ycsb-throughput-analysis.{}", checks.len()),
            faults.is_empty(),
            format!("{file}: {text}"),
        ));
    }
    checks
}

/// Reads `10 sec: 4236 operations; 423.6 current ops/sec`, which newer releases put after a date.
fn status(line: &str) -> Option<Point> {
    let (before, rest) = line.split_once(" sec: ")?;
    let last_number = |text: &str| {
        text.rsplit(' ')
            .next()?
            .replace(',', ".")
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    };
    let ops = last_number(rest.split_once(" current ops/sec")?.0)?;
    Some(Point {
        second: last_number(before)?,
        ops,
    })
}

fn mean(points: &[Point]) -> f64 {
    points.iter().map(|point| point.ops).sum::<f64>() / points.len() as f64
}

fn stalls(run: &[Point]) -> Vec<String> {
    let start = run.partition_point(|point| point.second <= WARM_UP_S);
    let usual = mean(&run[start..]);
    let is_slow = |point: &Point| point.ops < STALL_SHARE * usual;
    let (mut stalls, mut position) = (Vec::new(), start);
    for stretch in run[start..].chunk_by(|a, b| is_slow(a) == is_slow(b)) {
        // A status line covers the time since the one before it.
        let (from, to) = (
            run[position.saturating_sub(1)].second,
            stretch[stretch.len() - 1].second,
        );
        if is_slow(&stretch[0]) && to - from >= STALL_S {
            stalls.push(format!(
                "from {from} s to {to} s throughput was {:.0} ops/s, against a mean of {usual:.0}",
                mean(stretch)
            ));
        }
        position += stretch.len();
    }
    stalls
}

fn decay(run: &[Point]) -> Option<String> {
    let (mut first, mut sum, mut means) = (0, 0.0, Vec::new());
    for (last, point) in run.iter().enumerate() {
        sum += point.ops;
        while run[first].second < point.second - DECAY_S {
            sum -= run[first].ops;
            first += 1;
        }
        if point.second - run[0].second >= DECAY_S {
            means.push(Point {
                second: point.second,
                ops: sum / (last + 1 - first) as f64,
            });
        }
    }
    let best = means.iter().map(|point| point.ops).reduce(f64::max)?;
    let worst = means.iter().min_by(|a, b| a.ops.total_cmp(&b.ops))?;
    (worst.ops < DECAY_SHARE * best).then(|| {
        format!(
            "the {DECAY_S} s up to {} s averaged {:.0} ops/s, against {best:.0} at best",
            worst.second, worst.ops
        )
    })
}
