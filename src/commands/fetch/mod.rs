//! `perflane fetch`: a build's work directories, logs, telemetry and profiles, on this machine.

mod inputs;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use futures::Stream;
use perflane_dispatcher::views::{ArchiveView, BuildView, TaskName, TestRow};
use perflane_dsi::bootstrap::ready_for_local;
use perflane_fleet::lanes::Pattern;
use perflane_fleet::{artifacts, bundle};
use tokio_util::bytes::Bytes;

use super::logs::{all_logs, selects, write_log};
use crate::client::{Client, Target};
use crate::console::{note, print, print_json};
use crate::failure::{Exit, Failure, Outcome};

const LONGEST_NAME: usize = 120;
const OBSERVED: &str = "observed";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A build
    id: String,
    /// New or empty. One work directory is unpacked right here; several get a folder each
    dir: PathBuf,
    /// Only tasks whose name, or variant/name, matches
    #[arg(long, value_name = "GLOB")]
    task: Option<Pattern>,
    /// Ready each work directory for `perflane dsi all` on this machine
    #[arg(long)]
    local: bool,
    /// In place of results, get one plain task's files and a build file that runs it here
    #[arg(long, conflicts_with = "local")]
    inputs: bool,
    /// Print the directories as a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let client = args.target.connect().await?;
    let mut build: BuildView = client.get(&["builds", &args.id]).await?;
    let wanted = |name: &TaskName| selects(args.task.as_ref(), name);
    if let Some(glob) = args
        .task
        .as_ref()
        .filter(|_| !build.tests.iter().any(|t| wanted(&t.of)))
    {
        return Err(Failure::bad_input(format!(
            "no task of build {} matches `{glob}`",
            args.id
        )));
    }
    if fs::read_dir(&args.dir).is_ok_and(|mut entries| entries.next().is_some()) {
        let dir = args.dir.display();
        return Err(Failure::bad_input(format!(
            "{dir} is not empty; name a new directory"
        )));
    }
    if args.inputs {
        let command = inputs::fetch(&client, &build, args.task.as_ref(), &args.dir).await?;
        note(format!("to run it here: {command}"));
        match args.json {
            true => print_json(&[&args.dir]),
            false => print(args.dir.display().to_string()),
        }
        return Ok(Exit::Passed);
    }
    if build.summary.ended_at.is_none() {
        note("the build has not ended; this is what it has stored so far");
    }
    if build.artifacts_expired {
        note("retention has removed the build's work directories and whole logs");
    }
    build.archives.retain(|archive| wanted(&archive.of));
    let mut places = Places::below(&args.dir);
    let alone = build.archives.iter().filter(|a| !a.spoiled).count() == 1;
    let mut fetched = Vec::new();
    for archive in &build.archives {
        let dir = match alone && !archive.spoiled {
            true => args.dir.clone(),
            false => places.for_archive(archive),
        };
        args.unpack(&client, archive, &dir).await?;
        fetched.push(dir);
    }
    let plain = |name: &TaskName| wanted(name) && build.plain_tasks.contains(name);
    for log in all_logs(&client, &args.id)
        .await?
        .iter()
        .filter(|log| plain(&log.of))
    {
        let dir = args.dir.join("logs");
        let test = log.tests.first().map_or("attempt", String::as_str);
        let path = places.free(&["logs", &log.of.label().replace('/', "-"), test], ".log");
        let created =
            fs::create_dir_all(path.parent().unwrap_or(&dir)).and_then(|()| File::create(&path));
        let mut file = created.map_err(|cause| Failure::file(&path, cause))?;
        let written = write_log(&client, &args.id, log, &mut file).await?;
        written.map_err(|cause| Failure::file(&path, cause))?;
        if !fetched.contains(&dir) {
            fetched.push(dir);
        }
    }
    let tests = build.tests.iter().filter(|test| wanted(&test.of));
    let observed: Vec<_> = tests.filter(|test| !test.files.is_empty()).collect();
    if !observed.is_empty() && !build.artifacts_expired {
        for test in observed {
            let task = test.of.label().replace('/', "-");
            let dir = places.free(&[OBSERVED, &task, &test.name], "");
            args.download_files(&client, test, &dir).await?;
        }
        note(format!(
            "telemetry and profiles are in {}",
            args.dir.join(OBSERVED).display()
        ));
    }
    match args.json {
        true => print_json(&fetched),
        false if fetched.is_empty() => note("the build has stored nothing"),
        false => fetched
            .iter()
            .for_each(|dir| print(dir.display().to_string())),
    }
    Ok(Exit::Passed)
}

impl Args {
    async fn download_files(
        &self,
        client: &Client,
        test: &TestRow,
        dir: &Path,
    ) -> Result<(), Failure> {
        fs::create_dir_all(dir).map_err(|cause| Failure::file(dir, cause))?;
        for (name, artifact) in &test.files {
            let path = dir.join(Path::new(name).file_name().unwrap_or_default());
            let saved = artifacts::save(client.artifact(&self.id, artifact).await?, &path).await;
            saved.map_err(|cause| Failure::file(&path, cause))?;
        }
        Ok(())
    }

    async fn unpack(
        &self,
        client: &Client,
        archive: &ArchiveView,
        dir: &Path,
    ) -> Result<(), Failure> {
        let content = client.artifact(&self.id, &archive.artifact).await?;
        unpack(content, dir).await?;
        if self.local && dir.join("bootstrap.yml").exists() {
            ready_for_local(dir).map_err(Failure::bad_input)?;
        }
        Ok(())
    }
}

async fn unpack(content: impl Stream<Item = io::Result<Bytes>>, dir: &Path) -> Result<(), Failure> {
    let spool = async {
        fs::create_dir_all(dir)?;
        let spool = tempfile::NamedTempFile::new_in(dir)?;
        artifacts::save(content, spool.path()).await.map(|()| spool)
    };
    let spool = spool.await.map_err(|cause| Failure::file(dir, cause))?;
    bundle::unpack(spool.path(), dir).map_err(Failure::infrastructure)
}

/// Turns the names of tasks and tests, which are any text, into distinct paths.
struct Places<'a> {
    root: &'a Path,
    taken: HashSet<PathBuf>,
}

impl<'a> Places<'a> {
    fn below(root: &'a Path) -> Self {
        let taken = HashSet::from([root.join("logs"), root.join(OBSERVED)]);
        Self { root, taken }
    }

    fn for_archive(&mut self, archive: &ArchiveView) -> PathBuf {
        let parts = [
            archive.of.variant.as_ref(),
            Some(&archive.of.task),
            archive.test.as_ref(),
        ];
        let name = parts
            .into_iter()
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
            .join("-");
        match archive.spoiled {
            true => self.free(&["spoiled-attempts", &name], ""),
            false => self.free(&[&name], ""),
        }
    }

    fn free(&mut self, names: &[&str], ending: &str) -> PathBuf {
        let safe = |c: char| {
            if c.is_alphanumeric() || "-_.".contains(c) {
                c
            } else {
                '_'
            }
        };
        let segment = |name: &&str| {
            let name: String = name.chars().map(safe).collect();
            let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
            name.strip_prefix('.')
                .map_or(name.to_owned(), |rest| format!("_{rest}"))
        };
        let stem = names.iter().map(segment).collect::<Vec<_>>().join("/");
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let stems = std::iter::once(stem.clone()).chain(numbered);
        let mut paths = stems.map(|stem| self.root.join(stem + ending));
        let free = paths.find(|path| self.taken.insert(path.clone()));
        free.expect("the numbers never run out")
    }
}
