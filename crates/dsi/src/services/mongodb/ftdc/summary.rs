//! Each figure of `serverStatus` over one test, as a mean and a rate.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use perflane_formats::telemetry::Counter;
use walkdir::WalkDir;

use super::{Chunk, Reader};
use crate::reports::Window;

const FOLDER: &str = "diagnostic.data";
/// The time of a sample, in milliseconds.
const TIME: &str = "start";
const SECTION: &str = "serverStatus.";
/// Figures whose path holds one of these, in lower case, are clocks or ids. They differ in every run.
const CLOCKS_AND_IDS: [&str; 11] = [
    "uptime",
    "localtime",
    "optime",
    "timestamp",
    "clustertime",
    "operationtime",
    "writedate",
    "epoch",
    ".pid",
    ".start",
    ".end",
];

fn is_wanted(path: &str) -> bool {
    let is_figure = || {
        let path = path.to_lowercase();
        !CLOCKS_AND_IDS.iter().any(|word| path.contains(word))
    };
    path == TIME || (path.contains(SECTION) && is_figure())
}

/// By the server's folder within `reports`. The `ftdc` check reports files that cannot be read.
pub(crate) fn summarise(
    reports: &Path,
    window: Window,
) -> BTreeMap<String, BTreeMap<String, Counter>> {
    let mut servers: BTreeMap<String, Summary> = BTreeMap::new();
    // By name, a folder's files are in time order and the interim one is last.
    for entry in WalkDir::new(reports)
        .sort_by_file_name()
        .into_iter()
        .flatten()
    {
        let folder = entry.path().parent().filter(|path| path.ends_with(FOLDER));
        let server = folder.and_then(|folder| folder.parent()?.strip_prefix(reports).ok());
        let Some((server, Ok(file))) = server.map(|server| (server, File::open(entry.path())))
        else {
            continue;
        };
        let summary = servers.entry(server.display().to_string()).or_default();
        let mut reader = Reader::new(BufReader::new(file), is_wanted);
        while let Ok(Some(chunk)) = reader.next_chunk() {
            summary.add(&chunk, window);
        }
    }
    let servers = servers.into_iter().map(|(name, one)| (name, one.end()));
    servers.filter(|(_, all)| !all.is_empty()).collect()
}

#[derive(Default)]
struct Summary {
    /// The time of the newest sample so far. The interim file may repeat samples.
    latest: i64,
    figures: BTreeMap<String, Figure>,
}

struct Figure {
    /// A time and the value then.
    first: (i64, i64),
    last: (i64, i64),
    sum: f64,
    samples: u32,
    has_fallen: bool,
}

impl Summary {
    fn add(&mut self, chunk: &Chunk, window: Window) {
        let times = chunk.get(TIME).unwrap_or_default();
        let is_new = |time: i64| {
            time > self.latest && (window.start..=window.end).contains(&(time as f64 / 1000.0))
        };
        let new: Vec<_> = (0..times.len()).filter(|n| is_new(times[*n])).collect();
        let (Some(&first), Some(&last)) = (new.first(), new.last()) else {
            return;
        };
        self.latest = times[last];
        for (path, values) in chunk.columns() {
            let Some((_, name)) = path.split_once(SECTION) else {
                continue;
            };
            let figure = self.figures.entry(name.to_owned()).or_insert(Figure {
                first: (times[first], values[first]),
                last: (times[first], values[first]),
                sum: 0.0,
                samples: 0,
                has_fallen: false,
            });
            for &sample in &new {
                figure.has_fallen |= values[sample] < figure.last.1;
                figure.last = (times[sample], values[sample]);
                figure.sum += values[sample] as f64;
                figure.samples += 1;
            }
        }
    }

    /// Figures that were always zero are left out, as most are.
    fn end(self) -> BTreeMap<String, Counter> {
        let counter = |(name, figure): (String, Figure)| {
            let seconds = (figure.last.0 - figure.first.0) as f64 / 1000.0;
            let growth = figure.last.1 as f64 - figure.first.1 as f64;
            let mut counter = Counter::default();
            counter.mean = figure.sum / f64::from(figure.samples);
            counter.per_s = (!figure.has_fallen).then(|| growth / seconds);
            (seconds > 0.0 && figure.sum != 0.0).then_some((name, counter))
        };
        self.figures.into_iter().filter_map(counter).collect()
    }
}
