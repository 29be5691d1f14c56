//! A place to run perflane as a user would: a directory, and if asked for, a fleet on real servers.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{eventually, expect, server_url};

pub(crate) const ONE_LANE: &str = "lanes: [{name: main}]";

/// The `cmd` of a test that notes its start, then waits until its gate or all gates are open.
pub(crate) const GATED: &str = r#"'echo "$PERFLANE_TEST" >> "$RIG/started"; until [ -e "$RIG/open-$PERFLANE_TEST" -o -e "$RIG/open-all" ]; do sleep 0.02; done'"#;

pub(crate) struct Rig {
    directory: TempDir,
    env: Vec<(String, String)>,
    spawned: AtomicU32,
}

/// A perflane in the background, with its output in files. It is stopped when dropped.
pub(crate) struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Rig {
    /// On the embedded state.
    pub(crate) fn new() -> Self {
        Self {
            directory: tempfile::tempdir().unwrap(),
            env: Vec::new(),
            spawned: AtomicU32::new(0),
        }
    }

    /// In a namespace of its own on the servers that `tests/run` starts.
    pub(crate) fn on_servers() -> Option<Self> {
        let (amqp, redis) = (server_url("AMQP")?, server_url("REDIS")?);
        Some(Self::new().using(&amqp, &redis))
    }

    /// In a namespace of its own on these servers.
    pub(crate) fn using(self, amqp: &str, redis: &str) -> Self {
        let namespace = perflane_fleet::Token::random();
        self.with("PERFLANE_AMQP_URL", amqp)
            .with("PERFLANE_REDIS_URL", redis)
            .with("PERFLANE_NAMESPACE", namespace.as_str())
    }

    /// The value of the variable `PERFLANE_<name>`.
    pub(crate) fn setting(&self, name: &str) -> &str {
        let name = format!("PERFLANE_{name}");
        &self.env.iter().rfind(|(n, _)| *n == name).unwrap().1
    }

    /// Sets a variable for every command.
    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Empty if the file is missing.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes `NAME.yml`, a build of one task whose `tests` are [`GATED`].
    pub(crate) fn gated_build(&self, name: &str, tests: &[&str]) -> String {
        let file = format!("{name}.yml");
        self.write(
            &file,
            format!("project: p\ntasks:\n- name: {name}\n  cmd: {GATED}\n  tests: {tests:?}\n"),
        );
        file
    }

    pub(crate) fn open(&self, gate: &str) {
        self.write(&format!("open-{gate}"), "");
    }

    /// The gated tests that have started, in order, once there are at least `count`.
    pub(crate) fn started(&self, count: usize) -> Vec<String> {
        eventually(&format!("{count} tests have started"), || {
            let started: Vec<_> = self.read("started").lines().map(String::from).collect();
            (started.len() >= count).then_some(started)
        })
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        self.command_under(&[], arguments)
    }

    /// A perflane that `wrapper` becomes, as with `prlimit` or `nsenter`.
    pub(crate) fn command_under(&self, wrapper: &[&str], arguments: &[&str]) -> Command {
        let program = [wrapper, &[env!("CARGO_BIN_EXE_perflane")]].concat();
        let mut command = Command::new(program[0]);
        command.args(&program[1..]);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PERFLANE_")) {
            command.env_remove(name);
        }
        command.args(arguments).current_dir(self.directory.path());
        command
            .env("RIG", self.directory.path())
            .envs(self.env.clone());
        command
    }

    /// Runs a command that must exit with `status`, and returns all that it printed.
    #[track_caller]
    pub(crate) fn expect(&self, status: i32, arguments: &[&str]) -> String {
        expect(status, &self.command(arguments).output().unwrap())
    }

    /// The same with `--json`.
    #[track_caller]
    pub(crate) fn json(&self, status: i32, arguments: &[&str]) -> Value {
        let output = self.command(arguments).arg("--json").output().unwrap();
        expect(status, &output);
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub(crate) fn spawn(&self, arguments: &[&str]) -> Process {
        self.spawn_command(&mut self.command(arguments))
    }

    pub(crate) fn spawn_command(&self, command: &mut Command) -> Process {
        let number = self.spawned.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|kind| self.path(&format!("{number}.{kind}")));
        command.stdout(File::create(&stdout).unwrap());
        let child = command
            .stderr(File::create(&stderr).unwrap())
            .spawn()
            .unwrap();
        Process {
            child,
            stdout,
            stderr,
        }
    }

    /// Starts a dispatcher on a free port with `lanes` as its lanes file, and waits for it.
    pub(crate) fn dispatcher(&self, lanes: &str, arguments: &[&str]) -> Process {
        self.write("lanes.yml", lanes);
        let listen = ["dispatcher", "--listen", "127.0.0.1:0"];
        let dispatcher = self.spawn(&[&listen, arguments].concat());
        dispatcher.url();
        dispatcher
    }

    /// Starts a worker, and waits until it has joined.
    pub(crate) fn worker(&self, arguments: &[&str]) -> Process {
        let worker = self.spawn(&[&["worker"], arguments].concat());
        worker.await_log("joined the fleet");
        worker
    }

    /// Returns the build's id.
    #[track_caller]
    pub(crate) fn submit(&self, arguments: &[&str]) -> String {
        let build = self.json(0, &[&["submit"], arguments].concat());
        build["id"].as_str().unwrap().to_owned()
    }

    /// The build once it has ended, which must give the exit `status`.
    #[track_caller]
    pub(crate) fn outcome(&self, status: i32, id: &str) -> Value {
        let mut waiter = self.spawn(&["status", id, "--wait", "--json"]);
        assert_eq!(waiter.exit().code(), Some(status), "{}", waiter.output());
        serde_json::from_str(&waiter.output()).unwrap()
    }

    /// The build, once `condition` holds of it.
    pub(crate) fn await_build(&self, id: &str, condition: impl Fn(&Value) -> bool) -> Value {
        eventually("the build is as expected", || {
            Some(self.json(0, &["status", id])).filter(&condition)
        })
    }
}

impl Process {
    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) fn exit(&mut self) -> ExitStatus {
        eventually("the process has ended", || self.child.try_wait().unwrap())
    }

    pub(crate) fn output(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// The rest of the first line of the log that has `words`, once there is one.
    pub(crate) fn await_log(&self, words: &str) -> String {
        eventually(&format!("the log says `{words}`"), || {
            let log = self.log();
            assert!(!log.lines().any(|line| line.starts_with("error: ")) || log.contains(words));
            Some(log.split_once(words)?.1.split_once('\n')?.0.to_owned())
        })
    }

    /// Where a dispatcher listens.
    pub(crate) fn url(&self) -> String {
        self.await_log("listening on ")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Whatever it started ends with it, which a test of its own shows.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- log of process {}\n{}", self.pid(), self.log());
        }
    }
}

/// One field of each test of a build.
pub(crate) fn column(build: &Value, field: &str) -> Vec<Value> {
    let tests = build["tests"].as_array().unwrap();
    tests.iter().map(|test| test[field].clone()).collect()
}

/// A file of the checkout.
pub(crate) fn shipped(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}
