//! `perflane trends import`: DSI's perf.json files, one for each revision.

use std::path::{Path, PathBuf};

use perflane_dispatcher::trends::{Import, Imported, ImportedMetric, ImportedRun};
use perflane_formats::Error;
use perflane_formats::perf::{Better, Entry, PerfJson};
use reqwest::Method;
use serde_json::json;

use crate::client::Target;
use crate::console::{print, print_json};
use crate::failure::Failure;

const OPS_PER_SEC: &str = "ops_per_sec";
/// The workloads whose entries are named for a test. Those of others are named for a metric.
const NAMED_FOR_TESTS: [&str; 3] = ["ycsb", "load", "tpcc"];
const FILES_AT_ONCE: usize = 100;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// REVISION.json or REVISION/perf.json
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[arg(long)]
    project: String,
    #[arg(long)]
    task: String,
    #[arg(long)]
    branch: Option<String>,
    #[arg(long)]
    variant: Option<String>,
    /// The `run` entry that the results are from, which perf.json does not always tell
    #[arg(long)]
    test: Option<String>,
    /// The revision of all the files, in place of their names
    #[arg(long)]
    revision: Option<String>,
    /// The place of the first file in its branch; the others follow [default: by their times]
    #[arg(long, value_name = "N")]
    order: Option<i64>,
    /// Make the files a release baseline
    #[arg(long)]
    tag: Option<String>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(super) async fn run(args: Args) -> Result<(), Failure> {
    // All are read before any is stored, so that one bad file changes nothing.
    let runs = (0..).zip(&args.files).map(|(n, file)| args.read(n, file));
    let runs = runs.collect::<Result<Vec<_>, _>>()?;
    let (client, mut added) = (args.target.connect().await?, 0);
    for runs in runs.chunks(FILES_AT_ONCE) {
        let mut import = Import::new(args.project.clone(), args.task.clone(), runs.to_vec());
        (import.branch, import.variant) = (args.branch.clone(), args.variant.clone());
        let request = client.request(Method::POST, &["trends", "imports"]);
        added += client
            .json::<Imported>(request.json(&import))
            .await?
            .measurements;
    }
    let files = runs.len();
    match args.json {
        true => print_json(&json!({"measurements": added, "files": files})),
        false => print(format!(
            "imported {added} new measurement(s) from {files} file(s)"
        )),
    }
    Ok(())
}

impl Args {
    fn read(&self, number: i64, file: &Path) -> Result<ImportedRun, Error> {
        let (entries, mut found) = (PerfJson::read(file)?.results, Vec::new());
        entries
            .iter()
            .for_each(|entry| self.add_metrics(entry, &mut found));
        if found.is_empty() {
            return Err(Error::new(file.display(), "it has no measurements"));
        }
        let unnamed = || {
            Error::new(
                file.display(),
                "its name tells no revision; give --revision",
            )
        };
        let revision = self.revision.clone().or_else(|| revision_of(file));
        let mut run = ImportedRun::new(revision.ok_or_else(unnamed)?, found);
        let starts = entries.iter().map(|entry| entry.start);
        run.time_s = starts.filter(|start| *start > 0.0).reduce(f64::min);
        run.order = self.order.map(|first| first.saturating_add(number));
        run.tag = self.tag.clone();
        Ok(run)
    }

    fn add_metrics(&self, entry: &Entry, found: &mut Vec<ImportedMetric>) {
        let levels = entry.results.iter();
        let levels = levels.filter_map(|(n, level)| Some((n.parse().ok()?, level.as_object()?)));
        for (threads, level) in levels {
            for (key, value) in level.iter().filter_map(|(k, v)| Some((k, v.as_f64()?))) {
                // Under this key DSI negates whatever should be low.
                let (value, better) = match key == OPS_PER_SEC {
                    true if value < 0.0 => (-value, Better::Lower),
                    false if is_delay(key) => (value, Better::Lower),
                    _ => (value, Better::Higher),
                };
                let is_test = key != OPS_PER_SEC || NAMED_FOR_TESTS.contains(&&*entry.workload);
                let name = if is_test { key } else { &entry.name };
                let mut metric = ImportedMetric::new(name.clone(), threads, value, better);
                metric.test = is_test.then(|| entry.name.clone()).or(self.test.clone());
                found.push(metric);
            }
        }
    }
}

fn is_delay(key: &str) -> bool {
    let mut words = key.split('_');
    key.to_lowercase().contains("latency") || words.any(|word| word == "lag")
}

fn revision_of(file: &Path) -> Option<String> {
    let name = match file.file_stem()? {
        stem if stem == "perf" => file.parent()?.file_name()?,
        stem => stem,
    };
    Some(name.to_string_lossy().into_owned())
}
