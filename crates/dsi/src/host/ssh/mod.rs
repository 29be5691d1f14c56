//! A host that is reached over SSH.

mod connection;
mod exec;
mod frame;
mod lease;
mod link;
mod login;
mod sftp;
#[cfg(test)]
pub(super) mod tests;
mod trust;
mod tunnel;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use self::lease::Lease;
use self::link::Link;
use self::sftp::Sftp;
pub(crate) use self::trust::Trust;
use super::{Command, Ending, Host, Output, Tunnel};
use crate::base::error::{Error, Result};
use crate::host::process::{Family, FamilyId};

/// Where and how to log in.
#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub(crate) address: String,
    pub(crate) port: u16,
    pub(crate) user: String,
    /// Tried in order, before the keys of the agent.
    pub(crate) key_files: Vec<PathBuf>,
    /// The socket of an ssh-agent.
    pub(crate) agent: Option<PathBuf>,
    pub(crate) forward_agent: bool,
    pub(crate) trust: Trust,
    /// How long the server may take to accept the login, or to answer a keep-alive.
    pub(crate) time_limit: Duration,
}

/// Fails on a host where the processes of a command could not be found again.
const PROBE: &str =
    r#"grep -qE '^Max file locks +[0-9]{18} ' /proc/self/limits && printf %s "$HOME""#;

/// Runs commands on another machine, as members of one family of processes.
#[derive(Clone, Debug)]
pub(crate) struct SshHost {
    name: String,
    home: String,
    may_tune: bool,
    link: Arc<Link>,
    family: Arc<Family>,
    lease: Option<Arc<Lease>>,
}

impl SshHost {
    pub(crate) async fn connect(
        name: &str,
        login: Login,
        cluster: FamilyId,
        may_tune: bool,
    ) -> Result<Self> {
        let probe = Command::new(PROBE).timeout(login.time_limit);
        let mut host = Self {
            name: name.to_owned(),
            home: String::new(),
            may_tune,
            link: Arc::new(Link::new(name, login)),
            family: Arc::new(Family::unguarded(cluster)),
            lease: None,
        };
        let mut home = Vec::new();
        let ending = host
            .run(&probe, &mut home, &CancellationToken::new())
            .await?;
        host.home = String::from_utf8_lossy(&home).into_owned();
        if !ending.succeeded() || !host.home.starts_with('/') {
            return Err(Error::infrastructure(format!(
                "{} must be Linux, with a home directory and no hard limit on file locks; \
                 the check {ending}: {}",
                host.link, host.home
            )));
        }
        Ok(host)
    }

    /// Takes the machine for this cluster, and ends what another left on it. If a living owner has
    /// it, the inner error describes that owner.
    pub(crate) async fn lock(&mut self) -> Result<Result<(), String>> {
        let taken = Lease::take(&self.link, self.family.id()).await?;
        Ok(taken.map(|lease| self.lease = Some(Arc::new(lease))))
    }

    /// Without its lock the machine may be another cluster's, so we change nothing more there.
    fn link_for_changes(&self) -> Result<&Arc<Link>> {
        match &self.lease {
            Some(lease) if !lease.is_held() => Err(Error::infrastructure(format!(
                "lost the connection to {}, and with it the lock on that machine",
                self.link
            ))),
            _ => Ok(&self.link),
        }
    }

    /// The same machine in another role, on the same connection.
    pub(crate) fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self.clone()
        }
    }

    fn path(&self, path: &str) -> String {
        let path = if path == "~" { "" } else { path };
        let path = Path::new(&self.home).join(path.strip_prefix("~/").unwrap_or(path));
        path.to_string_lossy().into_owned()
    }
}

#[async_trait]
impl Host for SshHost {
    fn name(&self) -> &str {
        &self.name
    }

    fn home(&self) -> &str {
        &self.home
    }

    fn family(&self) -> Option<u64> {
        Some(self.family.id().number())
    }

    fn is_local(&self) -> bool {
        false
    }

    fn may_tune(&self) -> bool {
        self.may_tune
    }

    async fn run(
        &self,
        command: &Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Ending> {
        exec::run(
            self.link_for_changes()?,
            self.family.next_mark(),
            command,
            output,
            cancel,
        )
        .await
    }

    async fn upload(&self, source: &Path, target: &str) -> Result<()> {
        let target = self.path(target);
        let doing = format!(
            "cannot copy {} to {target} on {}",
            source.display(),
            self.name
        );
        let sftp = Sftp::open(self.link_for_changes()?).await?;
        sftp.guard(doing, sftp.upload(source, &target)).await
    }

    async fn write(&self, target: &str, contents: &[u8], mode: u32) -> Result<()> {
        let target = self.path(target);
        let doing = format!("cannot write {target} on {}", self.name);
        let sftp = Sftp::open(self.link_for_changes()?).await?;
        sftp.guard(doing, sftp.write(&target, contents, mode)).await
    }

    async fn download(&self, source: &str, target: &Path) -> Result<bool> {
        let source = self.path(source);
        let doing = format!(
            "cannot copy {source} on {} to {}",
            self.name,
            target.display()
        );
        let sftp = Sftp::open(&self.link).await?;
        sftp.guard(doing, sftp.download(&source, target)).await
    }

    async fn forward(&self, address: &str, port: u16) -> Result<Tunnel> {
        tunnel::forward(self.link.clone(), address, port).await
    }

    async fn reverse(&self, address: &str, port: u16, to: SocketAddr) -> Result<Tunnel> {
        tunnel::reverse(&self.link, address, port, to).await
    }

    async fn end_processes(&self) -> Result<()> {
        exec::end_family(&self.link, self.family.id()).await
    }
}
