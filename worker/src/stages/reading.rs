//! Reads the results of one plain test from what its command prints and writes.

use std::collections::BTreeMap;
use std::path::Path;

use perflane_dsi::{Error, Result, Shell};
use perflane_fleet::records::TaskDetail;
use perflane_formats::results::{Expectations, Findings, Format, Reader, Results};

const OUTPUT: &str = "output";

/// Begun before the command, and finished after it.
pub(super) struct Reading<'a> {
    task: &'a TaskDetail,
    test: &'a str,
    /// For `>>>` lines, and then for the declared format, if each is printed.
    pub(super) readers: Vec<Reader>,
    /// The files that `results.file` named before the command ran, with their stamps.
    earlier: BTreeMap<String, String>,
}

impl<'a> Reading<'a> {
    pub(super) async fn begin(shell: &Shell, task: &'a TaskDetail, test: &'a str) -> Result<Self> {
        let reader = |format| Reader::new(format, test, OUTPUT);
        let (mut readers, mut earlier) = (vec![reader(Format::SHELL)], BTreeMap::new());
        match task.results.as_ref().map(|spec| (spec.format, &spec.file)) {
            Some((_, Some(pattern))) => earlier = shell.stamps(pattern).await?,
            Some((format, None)) if format.name().ends_with("shell") => {
                readers = vec![reader(format)]
            }
            Some((format, None)) => readers.push(reader(format)),
            None => {}
        }
        Ok(Self {
            task,
            test,
            readers,
            earlier,
        })
    }

    /// Files are fetched to `copy`, one after another.
    pub(super) async fn finish(mut self, shell: &Shell, copy: &Path) -> Result<Results> {
        let spec = self.task.results.as_ref();
        let judge = |mut found: Findings, optional| {
            found.mask(|text| shell.redact(text));
            let mut expected = Expectations::default();
            (expected.rules, expected.optional) = (&self.task.metrics, optional);
            expected.max_failed = spec.and_then(|spec| spec.max_failed);
            found.judge(expected)
        };
        let declared = match spec.map(|spec| (spec.format, &spec.file)) {
            Some((format, Some(pattern))) => Some(self.files(shell, format, pattern, copy).await?),
            Some((_, None)) => self.readers.pop().map(Reader::finish),
            None => None,
        };
        let mut results = declared.map_or_else(Results::default, |found| judge(found, false));
        for reader in self.readers {
            results.absorb(judge(reader.finish(), true));
        }
        Ok(results)
    }

    /// Reads only the files that the command wrote: the others hold the results of another run.
    async fn files(
        &self,
        shell: &Shell,
        format: Format,
        pattern: &str,
        copy: &Path,
    ) -> Result<Findings> {
        let mut written = shell.stamps(pattern).await?;
        let all = written.len();
        written.retain(|name, stamp| self.earlier.get(name) != Some(stamp));
        let mut found = Findings::new(format, self.test);
        if written.is_empty() {
            let stale = if all > 0 {
                "; what is there is older than the test"
            } else {
                ""
            };
            found.problem(format!("`cmd` did not write {pattern}{stale}"));
        }
        for name in written.into_keys() {
            if !shell.fetch(&name, copy).await? {
                found.problem(format!("{name} vanished before it was read"));
                continue;
            }
            let copy = copy.to_owned();
            let read = tokio::task::spawn_blocking(move || found.with_file(&copy, &name));
            found = read.await.map_err(Error::infrastructure)?;
        }
        Ok(found)
    }
}
