//! `perflane check`: is this lanes file or build file sound? It starts no test and stores nothing.

use std::path::PathBuf;

use perflane_dispatcher::intake::Listing;
use perflane_dispatcher::read_lanes;
use perflane_formats::yaml::{self, RepeatedKeys};
use serde_json::{Value, json};

use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};
use crate::preflight::Preflight;
use crate::submitting;

/// Those that no build file has.
const LANES_KEYS: [&str; 5] = ["lanes", "routes", "workers", "scaling", "retention"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A lanes file or a build file
    file: PathBuf,
    /// Do not run `tests_cmd`; count it as one test
    #[arg(long)]
    skip_tests_cmd: bool,
    /// Print what the file holds as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    preflight: Preflight,
}

pub(crate) async fn run(mut args: Args) -> Outcome {
    let (file, source) = submitting::read(&args.file, &args.preflight.settings.library()?)?;
    let root = yaml::parse(&source, &file.display().to_string(), RepeatedKeys::Refuse)?;
    let has = |key: &&str| root.get(key).is_some();
    // The name decides for a file whose keys are all misspelt.
    let named_lanes = args
        .file
        .file_name()
        .is_some_and(|n| n.to_string_lossy().contains("lanes"));
    let (summary, details) = match !has(&"tasks") && (LANES_KEYS.iter().any(has) || named_lanes) {
        true => args.lanes_file()?,
        false => args.build_file().await?,
    };
    match args.json {
        true => print_json(&details),
        false => print(format!("{}: {summary}", args.file.display())),
    }
    Ok(Exit::Passed)
}

impl Args {
    fn lanes_file(&self) -> Result<(String, Value), Failure> {
        let file = read_lanes(&self.file)?.settings;
        let library = self.preflight.settings.library()?;
        for name in file.routes.iter().filter_map(|route| route.build.as_ref()) {
            if let Err(missing) = library.build(name) {
                note(format!(
                    "warning: a route names a build that is not here: {missing}"
                ));
            }
        }
        let (lanes, routes) = (file.lanes.len(), file.routes.len());
        let summary = format!("a sound lanes file with {lanes} lane(s) and {routes} route(s)");
        Ok((summary, json!({"kind": "lanes", "settings": file})))
    }

    async fn build_file(&mut self) -> Result<(String, Value), Failure> {
        let listing = match self.skip_tests_cmd {
            true => Listing::Assume,
            false => Listing::Run,
        };
        let files = std::slice::from_ref(&self.file);
        let ready = self.preflight.check_builds(files, listing).await?;
        let ((_, build), lanes) = (&ready.builds[0], &ready.lanes.settings);
        // Only a fleet calls back, and only its own lanes file says whom it may call.
        if self.preflight.lanes_file().is_some() {
            build.callbacks(lanes)?;
        }
        let lane = build.lane(lanes)?;
        build
            .warnings
            .iter()
            .for_each(|w| note(format!("warning: {w}")));
        let (tasks, tests) = (build.task_count(), build.test_count());
        let summary =
            format!("a sound build file with {tasks} task(s) and {tests} test(s), for lane {lane}");
        let details = json!({
            "kind": "build",
            "origin": build.origin,
            "lane": lane,
            "tasks": tasks,
            "tests": tests,
            "warnings": build.warnings,
        });
        Ok((summary, details))
    }
}
