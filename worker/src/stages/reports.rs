//! Reads the JUnit reports that one command has written: a file, a glob or a folder.

use std::collections::BTreeMap;
use std::path::Path;

use perflane_dsi::{Error, Result, Shell};
use perflane_fleet::records::Script;
use perflane_formats::junit::{self, Parsed};
use perflane_formats::text;

/// Begun before the command, and finished after it.
pub(super) struct Reports<'a> {
    path: &'a str,
    /// The files that were there before the command, with their stamps. None for a single report,
    /// which is removed instead.
    earlier: Option<BTreeMap<String, String>>,
}

/// What the reports say.
#[derive(Default)]
pub(super) struct Reported {
    pub(super) parsed: Parsed,
    /// Why some or all of it is missing. It is the test's fault.
    pub(super) fault: Option<String>,
}

async fn stamps(shell: &Shell, path: &str) -> Result<BTreeMap<String, String>> {
    let mut files = shell.stamps(path).await?;
    if files.is_empty() {
        let within = format!("{}/**/*.xml", path.trim_end_matches('/'));
        files = shell.stamps(&within).await?;
    }
    Ok(files)
}

impl<'a> Reports<'a> {
    /// The reports of the command before must not speak for this one.
    pub(super) async fn begin(shell: &Shell, script: &'a Script) -> Result<Option<Self>> {
        let Some(path) = &script.junit else {
            return Ok(None);
        };
        let earlier = match script.may_have_many_reports() {
            true => Some(stamps(shell, path).await?),
            false => shell.remove(path).await.map(|()| None)?,
        };
        Ok(Some(Self { path, earlier }))
    }

    /// Files are fetched to `copy`, one after another.
    pub(super) async fn finish(self, shell: &Shell, copy: &Path) -> Result<Reported> {
        let mut names = vec![self.path.to_owned()];
        if let Some(earlier) = &self.earlier {
            let mut written = stamps(shell, self.path).await?;
            written.retain(|name, stamp| earlier.get(name) != Some(stamp));
            names = written.into_keys().collect();
        }
        let (mut reported, mut is_found) = (Reported::default(), false);
        for name in &names {
            if !shell.fetch(name, copy).await? {
                continue;
            }
            let (copy, is_one_of_many) = (copy.to_owned(), names.len() > 1);
            let read = tokio::task::spawn_blocking(move || read(&copy, is_one_of_many));
            match read.await.map_err(Error::infrastructure)? {
                Ok(None) => continue,
                Ok(Some(parsed)) => reported.parsed.absorb(parsed),
                Err(error) => reported.fault = Some(format!("{name}: {}", error.cause())),
            }
            is_found = true;
        }
        if !is_found {
            reported.fault = Some(format!("`cmd` did not write {}", self.path));
        }
        Ok(reported)
    }
}

/// None for another kind of XML among the reports, such as Failsafe's summary.
fn read(path: &Path, is_one_of_many: bool) -> Result<Option<Parsed>, perflane_formats::Error> {
    let bytes = text::read_bytes(path, text::MAX_BYTES)?;
    let is_other = || {
        let text = text::decode_lossy(&bytes);
        text.trim_end().ends_with('>')
            && !text.contains("<testsuite")
            && !text.contains("<testcase")
    };
    match junit::parse(&bytes, "") {
        Err(_) if is_one_of_many && is_other() => Ok(None),
        parsed => parsed.map(Some),
    }
}
