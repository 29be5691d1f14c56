//! Usage and flaky tests, for a person or a spreadsheet to read.

use std::io;

use perflane_dispatcher::views::{FlakyTest, FlakyView, UsageKey, UsageRow, UsageView};

use super::table::{csv_text, or_blank, table};

const MOST_FLAKY_LISTED: usize = 30;

/// Small amounts keep two digits, so that a short build does not show as free.
fn amount(value: f64) -> String {
    let decimals = match value {
        0.0 | 0.1.. => 2,
        _ => (1.0 - value.log10().floor()).min(8.0) as usize,
    };
    format!("{value:.decimals$}")
}

pub(crate) fn describe(usage: &UsageView) -> String {
    let period = format!("from {} to {}, in UTC", usage.since, usage.until);
    if usage.rows.is_empty() {
        return format!("No build was accepted {period}.");
    }
    let has_hosts = usage.total.host_hours > 0.0;
    let row = |row: &UsageRow, nobody: &str| {
        let name = |key| match usage.by.contains(&key) {
            true => row.name(key).unwrap_or(nobody).to_owned(),
            false => String::new(),
        };
        [
            name(UsageKey::Project),
            name(UsageKey::Lane),
            name(UsageKey::Author),
            name(UsageKey::Task),
            row.tests.to_string(),
            amount(row.worker_hours),
            or_blank(has_hosts.then_some(row.host_hours), amount),
            or_blank(row.cost, amount),
        ]
    };
    let mut rows: Vec<_> = usage.rows.iter().map(|own| row(own, "-")).collect();
    let mut total = row(&usage.total, "");
    let first = UsageKey::ALL.iter().position(|key| usage.by.contains(key));
    total[first.unwrap_or(0)] = "total".to_owned();
    rows.push(total);
    let headings = [
        "PROJECT",
        "LANE",
        "AUTHOR",
        "TASK",
        "TESTS>",
        "WORKER-HOURS>",
        "HOST-HOURS>",
        "COST>",
    ];
    format!("{}\n{period}", table(headings, &rows))
}

/// It has no row for the total, so that its columns can be summed.
pub(crate) fn csv(usage: &UsageView) -> io::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let names = usage.by.iter().map(UsageKey::to_string);
    let figures = ["tests", "worker_hours", "host_hours", "cost"].map(String::from);
    writer.write_record(names.chain(figures))?;
    for row in &usage.rows {
        let names = usage
            .by
            .iter()
            .map(|key| csv_text(row.name(*key).unwrap_or_default()));
        writer.write_record(names.chain([
            row.tests.to_string(),
            row.worker_hours.to_string(),
            row.host_hours.to_string(),
            or_blank(row.cost, |cost| cost.to_string()),
        ]))?;
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
}

pub(crate) fn describe_flaky(flaky: &FlakyView, all: bool) -> String {
    let period = format!("from {} to {}, in UTC", flaky.since, flaky.until);
    if flaky.tests.is_empty() {
        return format!("No test was flaky {period}. A task's `retries` finds those that are.");
    }
    let row = |test: &FlakyTest| {
        let count = |count: u64| or_blank(Some(count).filter(|n| *n > 0), |n| n.to_string());
        [
            test.project.clone(),
            test.task.clone(),
            test.test.clone(),
            count(test.flaky),
            count(test.failed_in_quarantine),
            test.builds.to_string(),
            test.last_build.clone().unwrap_or_default(),
        ]
    };
    let most = if all { usize::MAX } else { MOST_FLAKY_LISTED };
    let rows: Vec<_> = flaky.tests.iter().take(most).map(row).collect();
    let headings = [
        "PROJECT",
        "TASK",
        "TEST",
        "FLAKY>",
        "FAILED IN QUARANTINE>",
        "BUILDS>",
        "LAST IN",
    ];
    let more = match flaky.tests.len() - rows.len() {
        0 => String::new(),
        more => format!("; --all lists {more} more"),
    };
    format!("{}\n{period}{more}", table(headings, &rows))
}
