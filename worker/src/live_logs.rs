//! The log files of the running unit, and sending them to whoever reads along.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use perflane_fleet::records::{LiveLog, RunNumber};
use perflane_fleet::{Claim, Error, LogPiece};

/// Bounds the work between two reports, and the store's memory, however many people read.
const MOST_BYTES_PER_ROUND: u64 = 1 << 20;
/// Each is listed in every report.
const MOST_LOGS: usize = 200;

#[derive(Clone, Default)]
pub(crate) struct LiveLogs(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    logs: Vec<(PathBuf, LiveLog)>,
    begun: u32,
}

impl LiveLogs {
    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn clear(&self) {
        self.files().logs.clear();
    }

    /// For a command that is about to write `path`, whose log takes the place of all others.
    pub(crate) fn begin_command(&self, path: &Path, run: Option<RunNumber>) {
        // The command before used the same path, and its output must not be sent as this one's.
        let _ = fs::remove_file(path);
        self.clear();
        self.add(path, run, None);
    }

    /// The logs of the unit's earlier tests stay, as they are stored only when the unit ends.
    pub(crate) fn begin_test(&self, path: &Path, run: RunNumber, test: &str) {
        self.add(path, Some(run), Some(test.to_owned()));
    }

    fn add(&self, path: &Path, run: Option<RunNumber>, test: Option<String>) {
        let (mut files, mut log) = (self.files(), LiveLog::default());
        files.begun += 1;
        (log.number, log.run, log.test) = (files.begun, run, test);
        if files.logs.len() == MOST_LOGS {
            files.logs.remove(0);
        }
        files.logs.push((path.to_owned(), log));
    }

    /// `current` is the file whose end is reported, and `is_cut` whether it has more than that.
    pub(crate) fn list(&self, current: Option<&Path>, is_cut: bool) -> Vec<LiveLog> {
        let describe = |(path, log): &(PathBuf, LiveLog)| {
            let mut log = log.clone();
            log.bytes = fs::metadata(path).map_or(0, |file| file.len());
            log.is_current = current == Some(path);
            log.fits_in_tail = log.is_current && !is_cut;
            log
        };
        self.files().logs.iter().map(describe).collect()
    }

    /// Sends what readers have asked for. Tells whether any has asked.
    pub(crate) async fn answer(&self, claim: &Claim) -> Result<bool, Error> {
        let requests = claim.take_log_requests().await?;
        let share = MOST_BYTES_PER_ROUND / requests.len().max(1) as u64;
        for &piece in &requests {
            let bytes = self.read(piece, share).await.unwrap_or_default();
            if !bytes.is_empty() {
                claim.send_log_piece(piece, &bytes).await?;
            }
        }
        Ok(!requests.is_empty())
    }

    async fn read(&self, piece: LogPiece, most: u64) -> io::Result<Vec<u8>> {
        let mut file = self.open(piece.log)?;
        let read = tokio::task::spawn_blocking(move || {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(piece.offset))?;
            file.take(most).read_to_end(&mut bytes)?;
            Ok(bytes)
        });
        read.await?
    }

    fn open(&self, number: u32) -> io::Result<File> {
        let files = self.files();
        let found = files.logs.iter().find(|(_, log)| log.number == number);
        File::open(&found.ok_or(io::ErrorKind::NotFound)?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_output_of_one_command_is_never_sent_as_that_of_another() {
        let directory = tempfile::tempdir().unwrap();
        let (path, logs) = (directory.path().join("output.log"), LiveLogs::default());
        let read = async |log| logs.read(LogPiece::new(log, 1), 3).await.ok();
        logs.begin_command(&path, None);
        fs::write(&path, "first").unwrap();
        assert_eq!(read(1).await.unwrap(), b"irs");

        logs.begin_command(&path, None);
        assert_eq!(read(2).await, None);
        fs::write(&path, "second").unwrap();
        assert_eq!(read(1).await, None);
        assert_eq!(read(2).await.unwrap(), b"eco");
    }
}
