//! `perflane trends import`: files of results, one for each revision.

use std::path::{Path, PathBuf};

use perflane_dispatcher::trends::{Import, Imported, ImportedMetric, ImportedRun};
use perflane_formats::Error;
use perflane_formats::metric::{Measured, Share};
use perflane_formats::perf::{Entry, Metric, PerfJson};
use perflane_formats::results::{EntryMetric, Expectations, Findings, Format};
use reqwest::Method;
use serde_json::json;

use crate::client::Target;
use crate::console::{note, one_line, print, print_json};
use crate::failure::Failure;

const FILES_AT_ONCE: usize = 100;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// REVISION.json or REVISION/perf.json, with any ending
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A format that `results:` takes, such as go or hyperfine [default: DSI's perf.json]
    #[arg(long)]
    format: Option<Format>,
    /// The share of a benchmark's operations that may have failed
    #[arg(long, value_name = "PERCENT", requires = "format")]
    max_failed: Option<Share>,
    #[arg(long)]
    project: String,
    #[arg(long)]
    task: String,
    #[arg(long)]
    branch: Option<String>,
    #[arg(long)]
    variant: Option<String>,
    /// The test that the results are from, which a file does not always tell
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
        import.default_test = args.format.map(|_| args.task.clone());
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
    fn read(&self, number: i64, file: &Path) -> Result<ImportedRun, Failure> {
        let (entries, mut found) = match self.format {
            Some(format) => (Vec::new(), self.parse(format, file)?),
            None => (PerfJson::read(file)?.results, Vec::new()),
        };
        for EntryMetric { test, metric, .. } in entries.iter().flat_map(Entry::metrics) {
            let mut imported = imported(metric);
            imported.test = test.or(self.test.clone());
            found.push(imported);
        }
        if found.is_empty() {
            return Err(Error::new(file.display(), "it has no measurements").into());
        }
        let unnamed = || {
            Error::new(
                file.display(),
                "its name tells no revision; give --revision",
            )
        };
        let revision = self.revision.clone().or_else(|| self.revision_of(file));
        let mut run = ImportedRun::new(revision.ok_or_else(unnamed)?, found);
        let starts = entries.iter().map(|entry| entry.start);
        run.time_s = starts.filter(|start| *start > 0.0).reduce(f64::min);
        run.order = self.order.map(|first| first.saturating_add(number));
        run.tag = self.tag.clone();
        Ok(run)
    }

    /// What would fail a live test keeps the file out too.
    fn parse(&self, format: Format, file: &Path) -> Result<Vec<ImportedMetric>, Failure> {
        let (test, name) = (
            self.test.as_ref().unwrap_or(&self.task),
            file.display().to_string(),
        );
        let mut expected = Expectations::default();
        (expected.max_failed, expected.source) = (self.max_failed, &name);
        let results = Findings::new(format, test)
            .with_file(file, &name)
            .judge(expected);
        for warning in results.all_warnings() {
            note(format!("warning: {}", one_line(&warning)));
        }
        if let Some(reason) = results.objection() {
            return Err(Failure::bad_input(one_line(&reason).into_owned()));
        }
        let with_unit = |Measured { metric, detail, .. }| {
            let mut imported = imported(metric);
            (imported.test, imported.unit) = (self.test.clone(), detail.unit);
            imported
        };
        Ok(results.metrics.into_iter().map(with_unit).collect())
    }

    /// A file is named for its revision, unless its name is `perf` or is shared by all the files.
    fn revision_of(&self, file: &Path) -> Option<String> {
        let is_shared = self
            .files
            .iter()
            .all(|other| other.file_name() == file.file_name())
            && self.files.iter().any(|other| other != file);
        let name = match file.file_stem()? {
            stem if stem == "perf" || is_shared => file.parent()?.file_name()?,
            stem => stem,
        };
        Some(name.to_string_lossy().into_owned())
    }
}

fn imported(metric: Metric) -> ImportedMetric {
    ImportedMetric::new(metric.name, metric.threads, metric.value, metric.better)
}
