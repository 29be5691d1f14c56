//! For tests: "EC2" hosts whose privileged commands are written down and never run.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::base::error::Result;
use crate::config::library;
use crate::config::options::TaskOptions;
use crate::host::process::Family;
use crate::host::{Command, Ending, Host, LocalHost, Output, Tunnel};
use crate::lifecycle::cluster::Cluster;
use crate::provider::context::Context;
use crate::provider::{Address, Inventory, Provider, Site};
use crate::runtime::task_run::write_file;

/// A work directory, and a cloud that gives it four hosts from 127.9.0.1 up.
pub(crate) struct Cloud {
    root: TempDir,
    pub(crate) context: Context,
}

const GROUPS: [&str; 4] = ["server", "server", "configsvr", "workload_client"];

impl Cloud {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let mut context = Context::new("tester", root.path().join("cache"), library::shipped(None));
        context.cloud = Some(Arc::new(FakeProvider(root.path().to_owned())));
        let cloud = Self { root, context };
        fs::create_dir(cloud.work()).unwrap();
        for (name, text) in files {
            write_file(&cloud.root.path().join(name), text).unwrap();
        }
        cloud
    }

    pub(crate) fn work(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub(crate) async fn provision(&self) -> Result<Cluster> {
        Cluster::provision(&self.context, &self.work(), &TaskOptions::default()).await
    }

    /// What a host was asked to do through sudo since this was last called.
    pub(crate) fn issued(&self, host: &str) -> String {
        let home = self.root.path().join(host);
        let text = fs::read_to_string(home.join("machine/issued")).unwrap_or_default();
        let _ = fs::remove_file(home.join("machine/issued"));
        text.replace(&*home.to_string_lossy(), "~")
    }
}

struct FakeProvider(PathBuf);

#[async_trait]
impl Provider for FakeProvider {
    async fn provision(&self, _: &Site<'_>, inventory: &mut Inventory) -> Result<()> {
        for (group, number) in GROUPS.into_iter().zip(1..) {
            let ip = format!("127.9.0.{number}");
            inventory
                .groups
                .entry(group.to_owned())
                .or_default()
                .push(Address {
                    private_hostname: None,
                    private_ip: ip.clone(),
                    public_ip: ip,
                });
        }
        Ok(())
    }

    async fn connect(&self, _: &Site<'_>, inventory: &Inventory) -> Result<Vec<Arc<dyn Host>>> {
        let family = Arc::new(Family::unguarded(inventory.cluster));
        let hosts = inventory.hosts().map(|(name, ..)| {
            let home = self.0.join(&name);
            write_file(&home.join("machine/issued"), "").unwrap();
            let env = vec![("HOME".to_owned(), home.display().to_string())];
            Arc::new(FakeHost(LocalHost::new(name, &home, env, family.clone()))) as _
        });
        Ok(hosts.collect())
    }

    async fn teardown(&self, _: &Site<'_>, _: &Inventory) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug)]
struct FakeHost(LocalHost);

#[async_trait]
impl Host for FakeHost {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn home(&self) -> &str {
        self.0.home()
    }

    fn is_local(&self) -> bool {
        true
    }

    fn may_tune(&self) -> bool {
        true
    }

    async fn run(
        &self,
        command: &Command,
        output: Output<'_>,
        cancel: &CancellationToken,
    ) -> Result<Ending> {
        let script = [include_str!("stand_ins.sh"), &command.script].concat();
        self.0
            .run(
                &Command {
                    script,
                    ..command.clone()
                },
                output,
                cancel,
            )
            .await
    }

    async fn upload(&self, source: &Path, target: &str) -> Result<()> {
        self.0.upload(source, target).await
    }

    async fn write(&self, target: &str, contents: &[u8], mode: u32) -> Result<()> {
        self.0.write(target, contents, mode).await
    }

    async fn download(&self, source: &str, target: &Path) -> Result<bool> {
        self.0.download(source, target).await
    }

    async fn forward(&self, address: &str, port: u16) -> Result<Tunnel> {
        self.0.forward(address, port).await
    }

    async fn reverse(&self, address: &str, port: u16, to: SocketAddr) -> Result<Tunnel> {
        self.0.reverse(address, port, to).await
    }

    async fn end_processes(&self) -> Result<()> {
        self.0.end_processes().await
    }
}
