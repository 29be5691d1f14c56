//! The history as CSV, a row for each point.

use std::io;

use perflane_dispatcher::trends::SeriesView;
use perflane_formats::perf::Better;

use crate::report::csv_text as text;

const HEADINGS: [&str; 13] = [
    "project", "branch", "variant", "task", "test", "metric", "threads", "better", "revision",
    "order", "time", "value", "unit",
];

pub(super) fn csv(series: &[SeriesView]) -> io::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADINGS)?;
    for series in series {
        let name = &series.name;
        let better = match series.better {
            Better::Higher => "higher",
            Better::Lower => "lower",
        };
        for point in &series.points {
            writer.write_record([
                text(&name.project),
                text(name.branch.as_deref().unwrap_or_default()),
                text(name.variant.as_deref().unwrap_or_default()),
                text(&name.task),
                text(&name.test),
                text(&name.metric),
                name.threads.to_string(),
                better.to_owned(),
                text(&point.revision),
                point.order.map(|n| n.to_string()).unwrap_or_default(),
                point.time.clone(),
                point.value.to_string(),
                text(series.unit.as_deref().unwrap_or_default()),
            ])?;
        }
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into_owned())
}
