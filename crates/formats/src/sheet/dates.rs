//! Dates as programs and spreadsheets write them.

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;

use super::numbers::is_gap;

const DATES: [&str; 17] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%m/%d/%Y",
    "%d/%m/%Y",
    "%d.%m.%Y",
    "%m-%d-%Y",
    "%d-%m-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%A, %B %d, %Y",
    // As git prints it.
    "%a %b %d %H:%M:%S %Y",
];
/// What may follow a date, the longest first.
const TIMES: [&str; 7] = [
    " %I:%M:%S %p",
    " %I:%M %p",
    "T%H:%M:%S%.f",
    " %H:%M:%S%.f",
    "T%H:%M",
    " %H:%M",
    "",
];

/// Every way to read all of `cells`, in nanoseconds. `01/02/2026` has two, and other text none.
pub(super) fn readings(cells: &[&str]) -> Vec<Vec<Option<i128>>> {
    let reading = |date: &str| {
        let formats = TIMES.map(|time| format!("{date}{time}"));
        let read = |cell: &&str| match is_gap(cell) {
            true => Some(None),
            false => formats.iter().find_map(|f| instant(f, cell)).map(Some),
        };
        cells.iter().map(read).collect::<Option<Vec<_>>>()
    };
    let readings = DATES.into_iter().filter_map(reading);
    readings
        .filter(|all| all.iter().any(Option::is_some))
        .collect()
}

fn instant(format: &str, cell: &str) -> Option<i128> {
    let (parsed, length) = BrokenDownTime::parse_prefix(format, cell).ok()?;
    let time = parsed
        .to_date()
        .ok()?
        .to_datetime(parsed.to_time().unwrap_or_default());
    // Versions such as `1.2.3` are no dates. Years of two digits sort as they are.
    let needs_century = format.starts_with("%Y") || (format.contains("%m.") && cell.len() < 8);
    if needs_century && time.year() < 1000 {
        return None;
    }
    let offset = offset(cell.get(length..)?.trim())?;
    Some(offset.to_timestamp(time).ok()?.as_nanosecond())
}

/// A zone's name counts as UTC, which keeps the order of one place's times.
fn offset(zone: &str) -> Option<Offset> {
    if zone.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return Some(Offset::UTC);
    }
    let parse = |format| strtime::parse(format, zone).ok()?.offset();
    ["%z", "%:z", "%:::z", "%z UTC"].into_iter().find_map(parse)
}
