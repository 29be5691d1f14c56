//! Copying files and trees to and from a host. All remote paths are absolute.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::client::{Config, SftpSession};
use russh_sftp::protocol::{FileAttributes, OpenFlags, StatusCode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use walkdir::WalkDir;

use super::connection::Connection;
use super::link::{Link, granted};
use crate::base::error::OrBlame;
use crate::host::files::make_room;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A small file costs several round trips, so many are under way at once.
const FILES_AT_ONCE: usize = 16;
const BUFFER_BYTES: usize = 256 << 10;
/// This limit is for a disk that hangs. A lost connection is noticed sooner.
const REQUEST_TIMEOUT_S: u64 = 300;

pub(super) struct Sftp {
    connection: Arc<Connection>,
    session: SftpSession,
}

impl Sftp {
    pub(super) async fn open(link: &Link) -> crate::base::error::Result<Self> {
        let (connection, mut channel) = link.session().await?;
        let start = async {
            channel.request_subsystem(true, "sftp").await?;
            if !granted(&mut channel).await {
                Err("its sshd has no sftp subsystem")?;
            }
            let config = Config {
                request_timeout_secs: REQUEST_TIMEOUT_S,
                ..Config::default()
            };
            Result::Ok(SftpSession::new_with_config(channel.into_stream(), config).await?)
        };
        let session = connection.guard(start).await?;
        Ok(Self {
            session: session.or_infrastructure(format!("cannot start SFTP on {link}"))?,
            connection,
        })
    }

    /// Awaits one of the other methods for as long as the connection lasts.
    pub(super) async fn guard<T>(
        &self,
        doing: String,
        work: impl Future<Output = Result<T>>,
    ) -> crate::base::error::Result<T> {
        self.connection.guard(work).await?.or_infrastructure(doing)
    }

    pub(super) async fn write(&self, target: &str, contents: &[u8], mode: u32) -> Result<()> {
        self.create_parents(target).await?;
        self.put(contents, target, mode).await
    }

    pub(super) async fn upload(&self, source: &Path, target: &str) -> Result<()> {
        if !tokio::fs::metadata(source).await?.is_dir() {
            let target = match source.file_name() {
                Some(name) if self.is_dir(target).await? => join(target, name.as_ref()),
                _ => target.to_owned(),
            };
            self.create_parents(&target).await?;
            return self.put_file(source.to_owned(), target).await;
        }
        self.create_parents(target).await?;
        let (source, mut files) = (source.canonicalize()?, Vec::new());
        for entry in WalkDir::new(&source) {
            let entry = entry?;
            let remote = join(target, entry.path().strip_prefix(&source)?);
            if entry.file_type().is_dir() {
                self.create_dir(&remote).await?;
            } else if entry.file_type().is_symlink() {
                self.link(&std::fs::read_link(entry.path())?, &remote)
                    .await?;
            } else if entry.file_type().is_file() {
                files.push((entry.into_path(), remote));
            }
        }
        let copies = stream::iter(files).map(|(file, remote)| self.put_file(file, remote));
        copies.buffer_unordered(FILES_AT_ONCE).try_collect().await
    }

    pub(super) async fn download(&self, source: &str, target: &Path) -> Result<bool> {
        let Some(metadata) = found(self.session.metadata(source).await)? else {
            return Ok(false);
        };
        let files = match Path::new(source).file_name() {
            _ if metadata.file_type().is_dir() => self.list(source, target).await?,
            Some(name) if target.is_dir() => vec![(source.to_owned(), target.join(name))],
            _ => vec![(source.to_owned(), target.to_owned())],
        };
        let copies = stream::iter(files).map(|(remote, file)| self.get(remote, file));
        copies
            .buffer_unordered(FILES_AT_ONCE)
            .try_collect::<()>()
            .await?;
        Ok(true)
    }

    /// All below `source` but directories, each with its place below `target`.
    async fn list(&self, source: &str, target: &Path) -> Result<Vec<(String, PathBuf)>> {
        let mut directories = vec![(source.to_owned(), target.to_owned())];
        let mut files = Vec::new();
        while let Some((remote, local)) = directories.pop() {
            for entry in found(self.session.read_dir(&remote).await)?
                .into_iter()
                .flatten()
            {
                let name = entry.file_name();
                // A name from the server must not lead out of the target.
                if Path::new(&name).file_name() != Some(name.as_ref()) {
                    continue;
                }
                let pair = (join(&remote, name.as_ref()), local.join(name));
                match entry.file_type().is_dir() {
                    true => directories.push(pair),
                    false => files.push(pair),
                }
            }
        }
        Ok(files)
    }

    async fn get(&self, source: String, target: PathBuf) -> Result<()> {
        let metadata = found(self.session.metadata(&source).await)?;
        let Some(metadata) = metadata.filter(|metadata| metadata.file_type().is_file()) else {
            return Ok(());
        };
        let opened = found(self.session.open(&source).await);
        let Some(remote) = opened.map_err(|cause| format!("{source}: {cause}"))? else {
            return Ok(());
        };
        make_room(&target)?;
        let mut local = tokio::fs::File::create(&target).await?;
        let mode = metadata.permissions.unwrap_or(0o644) & 0o777;
        local.set_permissions(Permissions::from_mode(mode)).await?;
        // A log may grow faster than it is read, and the files of /proc report a size of 0.
        let size = metadata.size.filter(|size| *size > 0).unwrap_or(u64::MAX);
        let mut remote = BufReader::with_capacity(BUFFER_BYTES, remote.take(size));
        tokio::io::copy_buf(&mut remote, &mut local).await?;
        Ok(local.flush().await?)
    }

    async fn put_file(&self, source: PathBuf, target: String) -> Result<()> {
        let file = tokio::fs::File::open(source).await?;
        let mode = file.metadata().await?.permissions().mode();
        self.put(file, &target, mode).await
    }

    async fn put(&self, contents: impl AsyncRead + Unpin, target: &str, mode: u32) -> Result<()> {
        let attributes = || FileAttributes {
            permissions: Some(mode & 0o7777),
            ..FileAttributes::empty()
        };
        // The old file may be read-only, running or a link.
        found(self.session.remove_file(target).await)?;
        let flags = OpenFlags::CREATE | OpenFlags::WRITE | OpenFlags::TRUNCATE;
        let mut remote = self
            .session
            .open_with_flags_and_attributes(target, flags, attributes())
            .await?;
        // The server's umask was applied to the mode at creation.
        remote.set_metadata(attributes()).await?;
        tokio::io::copy_buf(
            &mut BufReader::with_capacity(BUFFER_BYTES, contents),
            &mut remote,
        )
        .await?;
        Ok(remote.close().await?)
    }

    async fn link(&self, destination: &Path, link: &str) -> Result<()> {
        found(self.session.remove_file(link).await)?;
        // OpenSSH takes these two in the opposite order to the protocol's.
        Ok(self
            .session
            .symlink(destination.to_string_lossy(), link)
            .await?)
    }

    async fn is_dir(&self, path: &str) -> Result<bool> {
        let metadata = found(self.session.metadata(path).await)?;
        Ok(metadata.is_some_and(|metadata| metadata.file_type().is_dir()))
    }

    async fn create_dir(&self, path: &str) -> Result<()> {
        match self.session.create_dir(path).await {
            Err(cause) if !self.is_dir(path).await? => Err(format!("{path}: {cause}").into()),
            _ => Ok(()),
        }
    }

    async fn create_parents(&self, path: &str) -> Result<()> {
        let mut missing = Vec::new();
        for parent in Path::new(path)
            .ancestors()
            .skip(1)
            .map(Path::to_string_lossy)
        {
            if self.is_dir(&parent).await? {
                break;
            }
            missing.push(parent);
        }
        for parent in missing.iter().rev() {
            self.create_dir(parent).await?;
        }
        Ok(())
    }
}

fn join(directory: &str, name: &Path) -> String {
    Path::new(directory)
        .join(name)
        .to_string_lossy()
        .into_owned()
}

fn found<T>(result: std::result::Result<T, SftpError>) -> Result<Option<T>> {
    match result {
        Err(SftpError::Status(status)) if status.status_code == StatusCode::NoSuchFile => Ok(None),
        other => Ok(Some(other?)),
    }
}
