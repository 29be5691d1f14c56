//! A command to run on a host, its time limits, and how it ended.

use std::fmt;
use std::future::pending;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// A bash script and how to run it. Its standard input is empty.
#[derive(Clone, Debug, Default)]
pub struct Command {
    pub script: String,
    /// Set on top of the host's own environment. Values are never interpreted by a shell.
    pub env: Vec<(String, String)>,
    /// Run on a pseudo-terminal, which makes most programs print each line at once.
    pub pty: bool,
    pub timeout: Option<Duration>,
    /// The longest that the command may print nothing.
    pub silence: Option<Duration>,
}

impl Command {
    pub fn new(script: impl Into<String>) -> Self {
        Self {
            script: script.into(),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    #[must_use]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The shell's exit status; 128 + N when signal N ended it.
    Exited(i32),
    TimedOut(Duration),
    Silent(Duration),
    Cancelled,
}

impl Ending {
    pub fn succeeded(self) -> bool {
        self == Self::Exited(0)
    }

    /// Whether it is how a shell ends that cannot find or run a program.
    pub fn lacked_program(self) -> bool {
        matches!(self, Self::Exited(126 | 127))
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::TimedOut(limit) => write!(f, "timed out after {limit:.1?}"),
            Self::Silent(limit) => write!(f, "printed nothing for {limit:.1?}"),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}

/// Tells a host when a running command has to be ended.
pub(crate) struct Watchdog<'a> {
    command: &'a Command,
    cancel: &'a CancellationToken,
    started: Instant,
    last_output: Instant,
}

impl<'a> Watchdog<'a> {
    pub(crate) fn start(command: &'a Command, cancel: &'a CancellationToken) -> Self {
        let now = Instant::now();
        Self {
            command,
            cancel,
            started: now,
            last_output: now,
        }
    }

    /// Notes that the command printed something.
    pub(crate) fn note_output(&mut self) {
        self.last_output = Instant::now();
    }

    /// Completes when the command must end. Meant to be raced against its output.
    pub(crate) async fn expired(&self) -> Ending {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Ending::Cancelled,
            limit = passed(self.started, self.command.timeout) => Ending::TimedOut(limit),
            limit = passed(self.last_output, self.command.silence) => Ending::Silent(limit),
        }
    }
}

async fn passed(since: Instant, limit: Option<Duration>) -> Duration {
    let Some((limit, deadline)) = limit.and_then(|limit| Some((limit, since.checked_add(limit)?)))
    else {
        return pending().await;
    };
    // A timer fires only on its next tick, and constant output would restart it before that.
    if Instant::now() < deadline {
        sleep_until(deadline).await;
    }
    limit
}

/// Makes any text one word of a shell script.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
