//! A Redis or RabbitMQ for one test alone, which may configure it, stop it and start it again.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::rig::shipped;
use crate::support::{eventually, installed};

pub(crate) struct Server {
    script: &'static str,
    settings: Vec<String>,
    directory: TempDir,
    child: Option<Child>,
    pub(crate) port: u16,
}

/// Above the ports of `tests/run` and below those that the kernel picks, so that it stays free
/// until a server takes it, and again while that server is down.
pub(crate) fn lasting_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    eventually("a port is free", || {
        let offset = std::process::id() % 70 * 100 + NEXT.fetch_add(1, Ordering::Relaxed);
        let port = (25_000 + offset % 7_000) as u16;
        TcpListener::bind(("127.0.0.1", port)).ok().map(|_| port)
    })
}

impl Server {
    pub(crate) fn redis(options: &[&str]) -> Option<Self> {
        installed("redis-server")?;
        let mut server = Self::new("deploy/local/redis", options);
        server.start();
        Some(server)
    }

    pub(crate) fn rabbitmq(settings: &[&str]) -> Option<Self> {
        installed("rabbitmq-server")?;
        let mut server = Self::new("deploy/local/rabbitmq", settings);
        // It looks for overdue deliveries only once a minute otherwise.
        let advanced = "[{rabbit, [{channel_tick_interval, 1000}]}].";
        fs::write(server.directory().join("advanced.config"), advanced).unwrap();
        server.start();
        Some(server)
    }

    fn new(script: &'static str, settings: &[&str]) -> Self {
        Self {
            script,
            settings: settings.iter().map(|s| s.to_string()).collect(),
            directory: tempfile::tempdir().unwrap(),
            child: None,
            port: lasting_port(),
        }
    }

    pub(crate) fn directory(&self) -> &Path {
        self.directory.path()
    }

    fn log(&self) -> PathBuf {
        self.directory().join("output")
    }

    fn is_redis(&self) -> bool {
        self.script.ends_with("redis")
    }

    pub(crate) fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// Its URL for a client that goes through another port.
    pub(crate) fn url_at(&self, port: u16) -> String {
        match self.is_redis() {
            true => format!("redis://127.0.0.1:{port}"),
            false => format!("amqp://guest:guest@127.0.0.1:{port}/%2f"),
        }
    }

    /// Returns once it serves.
    pub(crate) fn start(&mut self) {
        let log = File::create(self.log()).unwrap();
        let mut command = Command::new(shipped(self.script));
        command.arg(self.directory()).arg(self.port.to_string());
        command.args(&self.settings).stdin(Stdio::null());
        command.stdout(log.try_clone().unwrap()).stderr(log);
        self.child = Some(command.spawn().unwrap());
        eventually("the server is ready", || {
            let log = fs::read_to_string(self.log()).unwrap();
            let ended = self.child.as_mut().unwrap().try_wait().unwrap();
            assert!(ended.is_none(), "{} has ended:\n{log}", self.script);
            let ready = match self.is_redis() {
                true => log.contains("Ready to accept connections"),
                false => {
                    log.contains("startup complete")
                        && TcpStream::connect(("127.0.0.1", self.port)).is_ok()
                }
            };
            ready.then_some(())
        });
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let pid = self.child.as_ref().unwrap().id();
        kill(Pid::from_raw(pid as i32), signal).unwrap();
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
