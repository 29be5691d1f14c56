//! `perflane history`: the durations that builds are split by.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use perflane_dispatcher::api::HistoryOf;
use perflane_formats::timings;
use reqwest::Method;
use serde_json::json;
use walkdir::WalkDir;

use crate::client::Target;
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Count each file as one more run of its tests
    Import {
        /// JUnit XML, a folder of it, or the JSON of pytest-split or Knapsack
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        whose: Whose,
    },
    /// Print each test's estimate as {"test": seconds}
    Export(Whose),
}

#[derive(clap::Args)]
pub(crate) struct Whose {
    #[arg(long)]
    project: String,
    #[arg(long)]
    task: String,
    /// For a task that runs in variants
    #[arg(long)]
    variant: Option<String>,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

impl Whose {
    fn query(&self) -> HistoryOf {
        HistoryOf {
            project: self.project.clone(),
            task: self.task.clone(),
            variant: self.variant.clone(),
        }
    }
}

pub(crate) async fn run(action: Action) -> Outcome {
    match action {
        Action::Import { files, whose } => import(&files, &whose).await,
        Action::Export(whose) => {
            let client = whose.target.connect().await?;
            let request = client
                .request(Method::GET, &["history"])
                .query(&whose.query());
            print_json(&client.json::<BTreeMap<String, f64>>(request).await?);
            Ok(Exit::Passed)
        }
    }
}

/// A file itself, or the XML files at any depth of a folder.
fn files_in(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in WalkDir::new(path).sort_by_file_name() {
        let file = entry.map_err(Failure::bad_input)?.into_path();
        files.extend((file.is_file() && file.extension() == Some("xml".as_ref())).then_some(file));
    }
    match files.is_empty() {
        true => Err(Failure::bad_input(format!(
            "{}: it holds no .xml file",
            path.display()
        ))),
        false => Ok(files),
    }
}

async fn import(paths: &[PathBuf], whose: &Whose) -> Outcome {
    let files: Result<Vec<_>, _> = paths.iter().map(|path| files_in(path)).collect();
    let files = files?.concat();
    // All are read before any is stored, so that one bad file changes nothing.
    let runs = files
        .iter()
        .map(timings::read)
        .collect::<Result<Vec<_>, _>>()?;
    let (client, mut tests) = (whose.target.connect().await?, BTreeMap::new());
    for (file, run) in files.iter().zip(runs) {
        run.warnings
            .iter()
            .for_each(|w| note(format!("warning: {w}")));
        if run.seconds.is_empty() {
            note(format!("warning: {} has no durations", file.display()));
        }
        let seconds: BTreeMap<_, _> = run.seconds.into_iter().collect();
        let request = client
            .request(Method::POST, &["history"])
            .query(&whose.query());
        client.send(request.json(&seconds)).await?;
        tests.extend(seconds);
    }
    let (tests, files) = (tests.len(), files.len());
    match whose.json {
        true => print_json(&json!({"tests": tests, "files": files})),
        false => print(format!(
            "imported the durations of {tests} test(s) from {files} file(s)"
        )),
    }
    Ok(Exit::Passed)
}
