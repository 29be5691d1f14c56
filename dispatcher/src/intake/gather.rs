//! Reads what lies beside a build file: its lists of tests and the files that it ships.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use perflane_fleet::build_file::{BuildFile, TaskSpec, TestSource};
use perflane_fleet::bundle;
use perflane_formats::{Error as FileError, test_list, text};
use tempfile::{NamedTempFile, TempPath};

use super::Submission;
use super::check::chosen;
use crate::Error;

pub struct Gathered {
    pub submission: Submission,
    /// The build's `files`, to be uploaded and then named in the submission.
    pub bundle: Option<TempPath>,
    /// A local build of the product, to be uploaded likewise.
    pub binary: Option<PathBuf>,
}

/// What to do about `tests_cmd`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Run,
    /// Counts the command as one test, for a check that must run nothing.
    Assume,
}

/// Completes `submission` from the directory `base`. It blocks.
pub fn gather(
    mut submission: Submission,
    base: &Path,
    listing: Listing,
) -> Result<Gathered, Error> {
    let file = BuildFile::parse(&submission.build_file, submission.file_name())?;
    for task in chosen(&file, &submission.only_tasks)? {
        if submission.tests.contains_key(&task.name) {
            continue;
        }
        let tests = match task.plain.as_ref().map(|plain| &plain.tests) {
            None | Some(TestSource::Listed(_)) => continue,
            Some(TestSource::File(path)) => {
                let read = test_list::read(base.join(path));
                read.map_err(|cause| task.error("tests_from", cause))?
            }
            Some(TestSource::Command(command)) => match listing {
                Listing::Run => list(task, command, base)?,
                Listing::Assume => vec![command.clone()],
            },
        };
        submission.tests.insert(task.name.clone(), tests);
    }
    let bundle = (!file.files.is_empty()).then(|| pack(&file, base));
    Ok(Gathered {
        submission,
        bundle: bundle.transpose()?,
        binary: None,
    })
}

fn pack(file: &BuildFile, base: &Path) -> Result<TempPath, Error> {
    for (index, entry) in file.files.iter().enumerate() {
        let path = base.join(entry);
        if let Err(cause) = path.metadata() {
            let place = file.place(&format!("files.{index}"));
            let cause = format!("cannot ship {}: {cause}", path.display());
            return Err(place.error(cause).into());
        }
    }
    let no_room = |cause| FileError::new(std::env::temp_dir().display(), cause);
    let archive = NamedTempFile::new().map_err(no_room)?.into_temp_path();
    bundle::pack(base, &file.files, &archive)?;
    Ok(archive)
}

fn list(task: &TaskSpec, command: &str, base: &Path) -> Result<Vec<String>, FileError> {
    let fault = |cause: String| task.error("tests_cmd", format!("`tests_cmd` {cause}"));
    let output = Command::new("bash")
        .args(["-c", command])
        .current_dir(base)
        .envs(&task.env)
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| fault(format!("cannot start: {cause}")))?;
    if !output.status.success() {
        let said = text::decode_lossy(&[output.stdout, output.stderr].concat());
        let lines: Vec<_> = said.lines().collect();
        let last = lines[lines.len().saturating_sub(20)..].join("\n");
        return Err(fault(format!("failed ({})\n{last}", output.status)));
    }
    let name = format!("the output of `{command}`");
    Ok(test_list::parse(&text::decode(&output.stdout, &name)?))
}
