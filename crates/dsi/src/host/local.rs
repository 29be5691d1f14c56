//! A host that is a directory on this machine.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::files::{self, Purpose};
use super::{Command, Ending, Host, Output, Tunnel};
use crate::base::error::{OrBlame, Result};
use crate::host::process::{self, Family};

/// Runs commands in a directory of this machine, as members of one family of processes.
#[derive(Debug)]
pub struct LocalHost {
    name: String,
    home: String,
    env: Vec<(String, String)>,
    family: Arc<Family>,
}

impl LocalHost {
    /// `home` is an absolute path. `env` is given to every command.
    pub(crate) fn new(
        name: impl Into<String>,
        home: &Path,
        env: Vec<(String, String)>,
        family: Arc<Family>,
    ) -> Self {
        Self {
            name: name.into(),
            home: home.to_string_lossy().into_owned(),
            env,
            family,
        }
    }

    fn path(&self, path: &str) -> PathBuf {
        let path = if path == "~" { "" } else { path };
        Path::new(&self.home).join(path.strip_prefix("~/").unwrap_or(path))
    }
}

async fn copy(source: PathBuf, target: PathBuf, purpose: Purpose) -> Result<()> {
    let doing = format!("cannot copy {} to {}", source.display(), target.display());
    tokio::task::spawn_blocking(move || files::copy(&source, &target, purpose))
        .await
        .or_infrastructure(&doing)?
        .or_infrastructure(&doing)
}

#[async_trait]
impl Host for LocalHost {
    fn name(&self) -> &str {
        &self.name
    }

    fn home(&self) -> &str {
        &self.home
    }

    fn is_local(&self) -> bool {
        true
    }

    fn may_tune(&self) -> bool {
        false
    }

    fn family(&self) -> Option<u64> {
        Some(self.family.id().number())
    }

    async fn run(
        &self,
        command: &Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Ending> {
        let home = Path::new(&self.home);
        process::run(&self.family, home, &self.env, command, output, cancel).await
    }

    async fn upload(&self, source: &Path, target: &str) -> Result<()> {
        copy(source.to_owned(), self.path(target), Purpose::Upload).await
    }

    async fn write(&self, target: &str, contents: &[u8], mode: u32) -> Result<()> {
        let path = self.path(target);
        let write = || -> io::Result<()> {
            files::make_room(&path)?;
            let mut options = OpenOptions::new();
            options.write(true).create_new(true).mode(mode);
            options.open(&path)?.write_all(contents)
        };
        write().or_infrastructure(format!("cannot write {}", path.display()))
    }

    async fn download(&self, source: &str, target: &Path) -> Result<bool> {
        let source = self.path(source);
        if !source.exists() {
            return Ok(false);
        }
        copy(source, target.to_owned(), Purpose::Download).await?;
        Ok(true)
    }

    async fn forward(&self, address: &str, port: u16) -> Result<Tunnel> {
        Ok(Tunnel::new(address, port, ()))
    }

    async fn reverse(&self, address: &str, port: u16, to: SocketAddr) -> Result<Tunnel> {
        // Anyone who reaches the port can run commands, so it is bound only to loopback.
        let address = if address.starts_with("127.") {
            address
        } else {
            "127.0.0.1"
        };
        let listener = listen_when_free(address, port)
            .await
            .or_infrastructure(format!("cannot listen on {address}:{port}"))?;
        let relay = tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                tokio::spawn(async move {
                    let mut far = TcpStream::connect(to).await?;
                    tokio::io::copy_bidirectional(&mut near, &mut far).await
                });
            }
        });
        Ok(Tunnel::new(address, port, AbortOnDropHandle::new(relay)))
    }

    async fn end_processes(&self) -> Result<()> {
        self.family.end().await;
        Ok(())
    }
}

/// Local clusters share 127.0.0.1, so those that want the same port of it take turns.
async fn listen_when_free(address: &str, port: u16) -> io::Result<TcpListener> {
    let mut announced = false;
    loop {
        match TcpListener::bind((address, port)).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                if !std::mem::replace(&mut announced, true) {
                    tracing::warn!("waiting for {address}:{port}, which is in use");
                }
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
            other => return other,
        }
    }
}
