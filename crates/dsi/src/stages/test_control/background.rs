//! What runs at the same time as a test's command: `during_test` and `background_tasks`.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::around::Levels;
use super::entry::Entry;
use crate::base::error::Result;
use crate::host::transcript::Transcript;
use crate::runtime::hooks;
use crate::runtime::task_run::TaskRun;

/// The `during_test` entries of all levels, in the order in which they are due.
pub(super) fn schedule(run: &TaskRun, levels: &Levels) -> Result<Vec<(Duration, String)>> {
    let mut due = Vec::new();
    for hook in levels.paths("during_test") {
        for path in run.config.items(&hook)? {
            let key = format!("{path}.at");
            let at = run
                .config
                .find(&key)?
                .and_then(|at| at.text())
                .and_then(|at| parse_time(&at));
            let cause = "needs a time: seconds, mm:ss, hh:mm:ss, or a duration such as 1m30s";
            due.push((at.ok_or_else(|| run.config.refuse(&key, cause))?, path));
        }
    }
    due.sort_by_key(|(at, _)| *at);
    Ok(due)
}

fn parse_time(text: &str) -> Option<Duration> {
    if !text.contains(':') {
        return perflane_formats::duration::parse(text).ok();
    }
    let parts: Vec<u64> = text
        .trim()
        .split(':')
        .map(|part| part.parse().ok())
        .collect::<Option<_>>()?;
    let (hours, minutes, seconds) = match parts[..] {
        [minutes, seconds] => (0, minutes, seconds),
        [hours, minutes, seconds] => (hours, minutes, seconds),
        _ => return None,
    };
    (hours < 24 && minutes < 60 && seconds < 60)
        .then(|| Duration::from_secs((hours * 60 + minutes) * 60 + seconds))
}

/// A `during_test` entry that did not do its work, so that the test measured something else.
pub(crate) enum Missed {
    Failed(String),
    NeverDue(String),
}

/// Runs the entries one at a time as they fall due, until the test is `over`.
pub(super) async fn follow(
    run: &TaskRun,
    schedule: Vec<(Duration, String)>,
    id: &str,
    over: &CancellationToken,
) -> Vec<Missed> {
    let (start, mut missed) = (Instant::now(), Vec::new());
    for (at, path) in schedule {
        let due = tokio::time::sleep_until(start + at);
        if over.run_until_cancelled(due).await.is_none() {
            let warning = format!("{id} ended before {path} was due");
            tracing::warn!("{warning}");
            missed.push(Missed::NeverDue(warning));
            break;
        }
        if let Err(error) = hooks::run_entry(run, &path, id).await {
            missed.push(Missed::Failed(format!(
                "a `during_test` hook failed: {error}"
            )));
            hooks::report(run, id, error);
        }
    }
    missed
}

/// The background tasks of one test.
pub(super) struct Background {
    tasks: JoinSet<Result<()>>,
    stop: CancellationToken,
}

impl Background {
    pub(super) fn start(run: &TaskRun, entry: &Entry) -> Result<Self> {
        let config = &run.config;
        let mut background = Self {
            tasks: JoinSet::new(),
            stop: run.cancel().child_token(),
        };
        for name in config.keys(&entry.key("background_tasks"))? {
            let script: String = config.read(&entry.key(&format!("background_tasks.{name}")))?;
            let mut command = run.command_on(&*entry.host, script);
            command.pty = true;
            let task: String = config.read("test_control.task_name")?;
            let user: String = config.read("infrastructure_provisioning.tfvars.ssh_user")?;
            let file = format!("{name}.log--{user}@{}", entry.host.name());
            let directory = run
                .reports()
                .join(task.replace('/', "_").trim_start_matches('.'))
                .join(&entry.id);
            let mut transcript = Transcript::create(&directory.join(file), &run.redactor)?;
            let (host, stop) = (entry.host.clone(), background.stop.clone());
            background.tasks.spawn(async move {
                let ending = host.run(&command, &mut transcript, &stop).await;
                transcript.finish("").and(ending.map(drop))
            });
        }
        Ok(background)
    }

    pub(super) async fn stop(self) {
        self.stop.cancel();
        for error in self
            .tasks
            .join_all()
            .await
            .into_iter()
            .filter_map(Result::err)
        {
            tracing::warn!("a background task was lost: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_seconds_clock_readings_or_durations() {
        for (text, seconds) in [
            ("90", 90),
            ("1:30", 90),
            ("01:30", 90),
            ("01:00:05", 3605),
            ("2m", 120),
        ] {
            assert_eq!(
                parse_time(text),
                Some(Duration::from_secs(seconds)),
                "{text}"
            );
        }
        for text in ["1:60", "24:00:00", "1:2:3:4", "-1", "soon", ":"] {
            assert_eq!(parse_time(text), None, "{text}");
        }
    }
}
