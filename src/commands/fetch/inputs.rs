//! `perflane fetch --inputs`: what it takes to run a plain task on this machine.

use std::path::Path;
use std::{fs, io};

use perflane_dispatcher::views::{BuildView, TaskInputs, TaskName};
use perflane_dsi::host::quote;
use perflane_fleet::artifacts;
use perflane_fleet::lanes::Pattern;
use perflane_formats::yaml::Node;
use reqwest::Method;

use crate::client::Client;
use crate::commands::logs::selects;
use crate::failure::Failure;

/// The build page names these two files in its commands.
const BUILD_FILE: &str = "perflane-task.yml";
const BINARY: &str = "perflane-binary";

/// Returns the command that runs the task.
pub(super) async fn fetch(
    client: &Client,
    build: &BuildView,
    glob: Option<&Pattern>,
    dir: &Path,
) -> Result<String, Failure> {
    let (id, task) = (&build.summary.id, only_task(build, glob)?);
    let request = client.request(Method::GET, &["builds", id, "inputs"]);
    let inputs: TaskInputs = client.json(request.query(&[("task", task)])).await?;
    let download = async |name| client.download(&["builds", id, "inputs", name]).await;
    fs::create_dir_all(dir).map_err(|cause| Failure::file(dir, cause))?;
    if inputs.has_files {
        super::unpack(download("files").await?, dir).await?;
    }
    let path = dir.join(BUILD_FILE);
    let written = write_build_file(Node::from_json(&inputs.build_file), dir, &path);
    written.map_err(|cause| Failure::file(&path, cause))?;
    let word = |path: &Path| quote(&path.to_string_lossy());
    let mut command = format!("perflane run {}", word(&path));
    if build.has_binary {
        let path = dir.join(BINARY);
        let saved = artifacts::save(download("binary").await?, &path).await;
        saved.map_err(|cause| Failure::file(&path, cause))?;
        command += &format!(" --binary {}", word(&path));
    }
    Ok(command)
}

fn only_task(build: &BuildView, glob: Option<&Pattern>) -> Result<String, Failure> {
    let tasks = build.plain_tasks.iter().filter(|task| selects(glob, task));
    match &tasks.map(TaskName::label).collect::<Vec<_>>()[..] {
        [task] => Ok(task.clone()),
        [] => Err(Failure::bad_input(
            "--inputs is for a task with a `cmd`; for any other, use --local",
        )),
        several => Err(Failure::bad_input(format!(
            "--inputs is for one task; name one of {} with --task",
            several.join(", ")
        ))),
    }
}

/// Its `files` are what `dir` holds, less what an earlier fetch wrote into a directory that was then
/// submitted.
fn write_build_file(mut build_file: Node, dir: &Path, path: &Path) -> io::Result<()> {
    // Without `./`, a name that starts with `!` would be an exclusion.
    let entry = |found: fs::DirEntry| format!("./{}", found.file_name().display());
    let entries = fs::read_dir(dir)?.map(|found| found.map(entry));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| ![BUILD_FILE, BINARY].contains(&&entry[2..]));
    entries.sort();
    if !entries.is_empty() {
        build_file.insert("files", Node::list(entries));
    }
    fs::write(path, build_file.to_yaml())
}
