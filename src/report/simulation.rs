//! What `perflane simulate` prints.

use std::io::{self, BufWriter, Write};

use comfy_table::{CellAlignment, Table, presets};
use perflane_scheduler::sim::{BuildStatus, Report};

pub(crate) fn print(report: &Report, json: bool) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if json {
        serde_json::to_writer(&mut out, report)?;
        writeln!(out)?;
    } else {
        writeln!(
            out,
            "{}\n{}",
            summary(report),
            lanes_table(report).trim_fmt()
        )?;
    }
    out.flush()
}

fn summary(report: &Report) -> String {
    let count = |status| {
        report
            .builds
            .iter()
            .filter(|build| build.status == status)
            .count()
    };
    let mut builds = format!(
        "{} finished in {}, {:.1} an hour",
        count(BuildStatus::Finished),
        span(Some(report.makespan_s)),
        report.builds_per_hour
    );
    for (status, words) in [
        (BuildStatus::Superseded, "superseded"),
        (
            BuildStatus::Unfinished,
            "never finished (a paused lane, or no worker for it)",
        ),
    ] {
        if count(status) > 0 {
            builds += &format!("; {} {words}", count(status));
        }
    }
    let waiting = report
        .utilisation_while_jobs_wait
        .map(|part| format!("; {:.1}% while jobs wait", part * 100.0));
    let cost = report.cost.map(|cost| format!("; cost {cost:.2}"));
    let lines = [
        ("policy", report.policy.name().to_owned()),
        ("builds", builds),
        (
            "tests",
            format!(
                "{} (jobs: {}, cuts: {})",
                report.runs.len(),
                report.jobs,
                report.cuts
            ),
        ),
        (
            "utilisation",
            format!(
                "{:.1}%{}",
                report.utilisation * 100.0,
                waiting.unwrap_or_default()
            ),
        ),
        (
            "worker-hours",
            format!(
                "{:.2} ({:.2} tests, {:.2} set-up) on up to {} workers{}",
                report.worker_hours,
                report.test_hours,
                report.setup_hours,
                report.peak_workers,
                cost.unwrap_or_default()
            ),
        ),
    ];
    lines
        .map(|(label, value)| format!("{label:13} {value}\n"))
        .concat()
}

fn lanes_table(report: &Report) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header([
        "lane",
        "builds",
        "wait median",
        "wait p95",
        "turnaround median",
        "turnaround p95",
        "worker-hours",
    ]);
    table.add_rows(report.lanes.iter().map(|lane| {
        [
            lane.name.to_string(),
            lane.finished.to_string(),
            span(lane.wait_median_s),
            span(lane.wait_p95_s),
            span(lane.turnaround_median_s),
            span(lane.turnaround_p95_s),
            format!("{:.2}", lane.worker_hours),
        ]
    }));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index > 0 {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

/// Seconds, in the unit that suits them.
fn span(seconds: Option<f64>) -> String {
    match seconds {
        None => "-".to_owned(),
        Some(seconds @ ..120.0) => format!("{seconds:.1} s"),
        Some(seconds @ ..7200.0) => format!("{:.1} min", seconds / 60.0),
        Some(seconds) => format!("{:.1} h", seconds / 3600.0),
    }
}
