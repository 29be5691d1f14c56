//! The reference of result formats.

use std::io::Write;

use perflane_formats::results::{Expectations, Reader, formats};

use super::page;
use crate::support::assert_has;

#[test]
fn every_format_is_listed_with_what_to_run() {
    let index = page::read("docs/results.md");
    let tools =
        page::read("docs/formats/microbenchmarks.md") + &page::read("docs/formats/servers.md");
    let first_cells = tools.lines().filter_map(|line| line.split('|').nth(1));
    let described = first_cells.collect::<String>() + "`shell` `mongoshell`";
    for format in formats() {
        assert_has(&index, &format!("`{format}`"));
        assert_has(&described, &format!("`{format}`"));
    }
}

#[test]
fn every_format_has_a_sample_that_gives_the_metrics_beside_it() {
    let samples = page::read("docs/formats/samples.md");
    for format in formats() {
        let mut sections = samples.split("\n## ");
        let section = sections.find(|section| section.starts_with(&format!("{format}\n")));
        let section = section.unwrap_or_else(|| panic!("`{format}` has no sample"));
        let mut reader = Reader::new(format, "test", "output");
        let sample = &page::blocks(section)[0].text;
        reader.write_all(sample.as_bytes()).unwrap();

        let results = reader.finish().judge(Expectations::default());

        assert_eq!(results.objection(), None, "{format}");
        assert_eq!(results.all_warnings(), [""; 0], "{format}");
        let rows: Vec<_> = section.lines().filter(|l| l.starts_with("| `")).collect();
        assert_eq!(rows.len(), results.metrics.len(), "{format}");
        for (row, measured) in rows.iter().zip(&results.metrics) {
            let (metric, unit) = (&measured.metric, measured.detail.unit.as_ref());
            let mut cells: Vec<_> = row.trim_matches('|').split('|').map(str::trim).collect();
            let value: f64 = cells.remove(2).parse().unwrap();
            assert!((value / metric.value - 1.0).abs() < 1e-5, "{row}");
            let read = [
                format!("`{}`", metric.name),
                metric.threads.to_string(),
                unit.map(ToString::to_string).unwrap_or_default(),
                format!("{:?}", metric.better).to_lowercase(),
            ];
            assert_eq!(cells, read, "{format}");
        }
    }
}
