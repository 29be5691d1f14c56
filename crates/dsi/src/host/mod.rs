//! Running commands and copying files on one machine, local or over SSH.

mod command;
#[cfg(test)]
mod contract;
mod files;
mod local;
mod log;
pub(crate) mod process;
pub(crate) mod ssh;
pub(crate) mod transcript;

use std::fmt::Debug;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

pub(crate) use self::command::Watchdog;
pub use self::command::{Command, Ending, quote};
pub use self::local::LocalHost;
pub use self::log::{CappedLog, Tail};
use crate::base::error::{Blame, Error, Result};

/// Stops a script at its first error, and gives it `as_root`.
pub(crate) const ROOT: &str = include_str!("root.sh");

/// Ends the processes that carry a mark. `$1` is its pattern, and `$2` their time after SIGTERM.
pub(crate) const END_MARKED: &str = include_str!("end.sh");

/// Where a command's standard output and standard error go, as they arrive.
pub type Output<'a> = &'a mut (dyn Write + Send);

/// One machine of a cluster.
///
/// Every host has a home directory. Commands start there, with `$HOME` set to it and its `bin`
/// first on `PATH`. Paths that are relative or begin with `~/` start there too.
/// A host that cannot be reached gives an infrastructure error, never a hang.
#[async_trait]
pub trait Host: Debug + Send + Sync {
    /// `<group>.<index>`, such as `server.0`.
    fn name(&self) -> &str;

    /// The absolute path of the home directory.
    fn home(&self) -> &str;

    /// Whether this is a directory on the machine that perflane runs on.
    fn is_local(&self) -> bool;

    /// Whether the machine is ours alone, so that its kernel, disks, `/etc` and `/tmp` may change.
    fn may_tune(&self) -> bool;

    /// Runs a script with bash and waits for that shell; its background processes keep running.
    /// A timeout or `cancel` first ends every process that the command started.
    async fn run(
        &self,
        command: &Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Ending>;

    /// Copies a file, or the contents of a directory, keeping modes and creating parents.
    async fn upload(&self, source: &Path, target: &str) -> Result<()>;

    /// Creates or replaces a file, creating parents.
    async fn write(&self, target: &str, contents: &[u8], mode: u32) -> Result<()>;

    /// Copies a file, or the contents of a directory, creating no empty directory. Files that
    /// vanish meanwhile are passed over. Returns whether `source` exists.
    async fn download(&self, source: &str, target: &Path) -> Result<bool>;

    /// Makes `address:port`, as the host sees it, reachable from this machine.
    async fn forward(&self, address: &str, port: u16) -> Result<Tunnel>;

    /// Listens on `address:port` of the host and passes each connection to `to` on this machine.
    async fn reverse(&self, address: &str, port: u16, to: SocketAddr) -> Result<Tunnel>;

    /// Ends whatever the commands of this cluster left running on the host, and nothing else.
    async fn end_processes(&self) -> Result<()>;

    /// The number that the marks of its commands' processes begin with, if it marks them.
    fn family(&self) -> Option<u64> {
        None
    }
}

impl dyn Host + '_ {
    /// Runs a command that must succeed and returns the end of its output.
    /// If it fails, the error quotes that output and carries `blame`.
    pub(crate) async fn check(
        &self,
        command: &Command,
        blame: Blame,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let mut output = Tail::new(1 << 20);
        match self.run(command, &mut output, cancel).await? {
            Ending::Exited(0) => Ok(output.text()),
            Ending::Cancelled => Err(Error::cancelled()),
            ending => {
                let said = output.last_lines(20);
                let separator = if said.is_empty() { "" } else { ":\n" };
                let name = self.name();
                Err(Error::new(
                    blame,
                    format!("a command on {name} {ending}{separator}{said}"),
                ))
            }
        }
    }
}

/// A way between this machine and a host. It closes when dropped.
pub struct Tunnel {
    /// Where to connect: on this machine for a forward tunnel, on the host for a reverse one.
    pub address: String,
    pub port: u16,
    _keep_open: Box<dyn Send + Sync>,
}

impl Tunnel {
    /// A tunnel that stays open until `keep_open` is dropped.
    pub fn new(
        address: impl Into<String>,
        port: u16,
        keep_open: impl Send + Sync + 'static,
    ) -> Self {
        Self {
            address: address.into(),
            port,
            _keep_open: Box::new(keep_open),
        }
    }
}
