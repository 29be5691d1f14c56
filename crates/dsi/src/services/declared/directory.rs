//! A service's own directory on a host, as a [`Host`] whose commands and paths start there.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::base::error::Result;
use crate::host::{Command, Ending, Host, Output, Tunnel, quote};

#[derive(Clone, Debug)]
pub(super) struct ServiceDir {
    pub(super) host: Arc<dyn Host>,
    /// Absolute.
    path: String,
    user: String,
}

impl ServiceDir {
    /// It lies under `data`, which is the data disk of a host that has one.
    pub(super) fn new(host: Arc<dyn Host>, id: &str, user: Option<&str>) -> Self {
        Self {
            path: format!("{}/data/services/{id}", host.home()),
            user: user.unwrap_or_default().to_owned(),
            host,
        }
    }

    /// The file that holds what the service prints.
    pub(super) fn output(&self) -> String {
        format!("{}/output", self.state())
    }

    /// An id has no dot, so this is no other service's directory.
    fn state(&self) -> String {
        format!("{}.state", self.path)
    }

    /// `script` with the functions of `service.sh`. It is to run on [`Self::host`].
    pub(super) fn script(&self, script: &str) -> String {
        format!(
            "dir={} state={} user={}\n{}\n{script}",
            quote(&self.path),
            quote(&self.state()),
            quote(&self.user),
            include_str!("service.sh")
        )
    }

    pub(super) fn resolve(&self, path: &str) -> String {
        if path.starts_with('/') || path == "~" || path.starts_with("~/") {
            path.to_owned()
        } else {
            format!("{}/{path}", self.path)
        }
    }
}

#[async_trait]
impl Host for ServiceDir {
    fn name(&self) -> &str {
        self.host.name()
    }

    fn home(&self) -> &str {
        &self.path
    }

    fn is_local(&self) -> bool {
        self.host.is_local()
    }

    fn may_tune(&self) -> bool {
        self.host.may_tune()
    }

    async fn run(
        &self,
        command: &Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Ending> {
        let command = Command {
            script: self.script("user=; run_script"),
            ..command.clone().env("PERFLANE_SCRIPT", &command.script)
        };
        self.host.run(&command, output, cancel).await
    }

    async fn upload(&self, source: &Path, target: &str) -> Result<()> {
        self.host.upload(source, &self.resolve(target)).await
    }

    async fn write(&self, target: &str, contents: &[u8], mode: u32) -> Result<()> {
        self.host.write(&self.resolve(target), contents, mode).await
    }

    async fn download(&self, source: &str, target: &Path) -> Result<bool> {
        self.host.download(&self.resolve(source), target).await
    }

    async fn forward(&self, address: &str, port: u16) -> Result<Tunnel> {
        self.host.forward(address, port).await
    }

    async fn reverse(&self, address: &str, port: u16, to: SocketAddr) -> Result<Tunnel> {
        self.host.reverse(address, port, to).await
    }

    async fn end_processes(&self) -> Result<()> {
        self.host.end_processes().await
    }
}
