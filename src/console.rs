//! The two streams: results on stdout; logs, notes and the live display on stderr.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use indicatif::MultiProgress;
use serde::Serialize;
use tracing_subscriber::EnvFilter;

/// All that goes to stderr goes through this, so that no line tears the live display.
pub(crate) static LIVE: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Why a part of the result was lost, such as a full disk.
pub(crate) static UNPRINTED: OnceLock<io::Error> = OnceLock::new();

struct Stderr;

impl Write for Stderr {
    /// A closed stderr must not get in the way of teardown.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = LIVE.suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Services log what they do, other commands only what goes wrong. `PERFLANE_LOG` overrides both.
pub(crate) fn start_logging(is_service: bool) {
    let level = if is_service { "info" } else { "warn" };
    let chosen = std::env::var("PERFLANE_LOG").unwrap_or_default();
    let filter = match chosen.as_str() {
        "" => format!("perflane={level}"),
        "error" | "warn" | "info" | "debug" | "trace" => format!("perflane={chosen}"),
        _ => chosen,
    };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .with_writer(|| Stderr)
        .init();
}

/// A line for whoever is watching.
pub(crate) fn note(text: impl AsRef<str>) {
    let _ = Stderr.write(format!("{}\n", text.as_ref()).as_bytes());
}

/// A line of the result. A reader that has left, as `head` does, is no fault.
pub(crate) fn print(text: impl AsRef<str>) {
    let written = writeln!(io::stdout(), "{}", text.as_ref());
    if let Some(cause) = written
        .err()
        .filter(|e| e.kind() != io::ErrorKind::BrokenPipe)
    {
        let _ = UNPRINTED.set(cause);
    }
}

pub(crate) fn print_json(value: &impl Serialize) {
    print(serde_json::to_string_pretty(value).expect("reports have only text for keys"));
}

/// Users' text on one line, without the control characters that a terminal would act on.
pub(crate) fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let shown = |c: char| match c.is_control() {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(shown).collect()
}

/// A length of time, to the precision that a person cares about.
pub(crate) fn seconds(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        0..10 => format!("{seconds:.2}s"),
        10..60 => format!("{seconds:.1}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
}
