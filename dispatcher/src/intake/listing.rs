//! Runs a task's `tests_cmd`, and refuses a list that a failure has left incomplete.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use perflane_fleet::build_file::TaskSpec;
use perflane_formats::{Error, test_list, text};
use tempfile::NamedTempFile;

const NOTE_PIPES: &str = include_str!("pipes.bash");
/// How bash reports a command that SIGPIPE ended.
const SIGPIPE_STATUS: &str = "141";
const LINES_QUOTED: usize = 20;

pub(super) fn list(task: &TaskSpec, command: &str, base: &Path) -> Result<Vec<String>, Error> {
    let fault = |cause: String| task.error("tests_cmd", format!("`tests_cmd` {cause}"));
    let cannot_start = |cause| fault(format!("cannot start: {cause}"));
    let pipes = NamedTempFile::new().map_err(cannot_start)?;
    let output = Command::new("bash")
        .args(["-c", &format!("eval \"$1\"; {command}"), "bash", NOTE_PIPES])
        .arg(pipes.path())
        .current_dir(base)
        .envs(&task.env)
        .stdin(Stdio::null())
        .output()
        .map_err(cannot_start)?;
    if !output.status.success() {
        let said = last_lines(&output);
        return Err(fault(format!("failed ({})\n{said}", output.status)));
    }
    if let Some((position, status)) = text::read(pipes.path())?.lines().find_map(failure) {
        return Err(fault(format!(
            "failed inside a pipe, so tests may be missing: command {position} of the pipe ended \
             with status {status}. Run that command alone to see why; if it may fail, write \
             `{{ COMMAND || true; }} | ...`\n{}",
            last_lines(&output)
        )));
    }
    let name = format!("the output of `{command}`");
    Ok(test_list::parse(&text::decode(&output.stdout, &name)?))
}

/// The position, from 1, and the status of a command whose failure the rest of its pipe hid.
///
/// A reader such as `head` stops all the commands before it, and not all of them end by the signal.
fn failure(pipe: &str) -> Option<(usize, &str)> {
    let statuses: Vec<_> = pipe.split(' ').collect();
    let hidden = (1..statuses.len()).zip(statuses).rev();
    let finished = hidden.take_while(|(_, status)| *status != SIGPIPE_STATUS);
    finished.filter(|(_, status)| *status != "0").last()
}

fn last_lines(output: &Output) -> String {
    let said = text::decode_lossy(&[&output.stdout[..], &output.stderr].concat());
    let lines: Vec<_> = said.lines().collect();
    lines[lines.len().saturating_sub(LINES_QUOTED)..].join("\n")
}

#[cfg(test)]
mod tests {
    use perflane_fleet::build_file::BuildFile;

    fn list(command: &str) -> Result<String, String> {
        let file = BuildFile::parse("tasks: [{name: t, cmd: x}]", "b.yml").unwrap();
        let tests = super::list(&file.tasks[0], command, ".".as_ref());
        tests.map(|t| t.join(" ")).map_err(|e| e.to_string())
    }

    #[test]
    fn a_failure_inside_any_pipe_is_refused() {
        for pipe in [
            "broken | grep a",
            "broken | grep a | sort",
            "cd / && broken | cat",
            "broken | cat; echo b | cat",
            "broken | grep z\necho b",
            "(broken | cat)",
            "IFS=$'\\n'; broken | cat",
            "{ broken | cat; } | sort",
            "echo $(broken | cat)",
            "for step in broken true; do $step | cat; done",
            "all() { broken | cat; }; all",
            "set -eu; broken | while read -r name; do echo $name; done",
        ] {
            let refusal = list(&format!("broken() {{ echo a; return 2; }}; {pipe}")).unwrap_err();
            let cause = "command 1 of the pipe ended with status 2";
            assert!(refusal.contains(cause), "{pipe}: {refusal}");
        }
    }

    #[test]
    fn a_pipe_that_is_cut_short_or_asks_a_question_lists_what_bash_prints() {
        for (command, tests) in [
            ("seq 1000000 | grep 7 | head -2", "7 17"),
            ("yes a | head -1 && echo b", "a b"),
            ("(yes a; exit 1) | cat | head -1", "a"),
            ("if yes | grep -q y; then echo a; else echo b; fi", "a"),
            ("echo x | grep y || echo a", "a"),
            ("{ echo a; false || true; } | sort", "a"),
            ("false; echo $? $#; : a; echo $_ # the end", "1 0 a"),
        ] {
            assert_eq!(list(command).as_deref(), Ok(tests), "{command}");
        }
    }
}
