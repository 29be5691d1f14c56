//! One service on one host: preparing, starting, probing and stopping it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use perflane_formats::duration;

use super::directory::ServiceDir;
use super::placement;
use crate::base::error::{Blame, Error, Result};
use crate::config::service_setup::{ServiceSpec, Settings, Timeouts, variable_prefix};
use crate::host::{Command, END_MARKED, Ending, Host, Tail, quote};
use crate::runtime::hooks;
use crate::runtime::task_run::TaskRun;

/// Bash's status for a program that is not on `PATH`.
const NOT_FOUND: i32 = 127;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// How long `ready` may take before the first start. Some clients wait for a server to appear.
const FIRST_PROBE: Duration = Duration::from_secs(2);
/// The ways in which `ready` names the service's own host.
const OWN_ADDRESSES: [&str; 3] = ["PERFLANE_HOST_IP", "localhost", "127.0.0.1"];

pub(super) struct Instance {
    pub(super) spec: Arc<ServiceSpec>,
    /// `<id>.<index among the service's hosts>`, which names its folder in the reports.
    pub(super) name: String,
    pub(super) dir: ServiceDir,
    timeouts: Timeouts,
}

/// Why a service is not ready.
enum NotReady {
    Exited(Option<i32>),
    Frozen,
    /// How `ready` last ended, and what it printed.
    Silent(Ending, String),
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the service `{}` on {}", self.spec.id, self.dir.name())
    }
}

impl Instance {
    /// Every service on each of its hosts, in the order in which they start.
    pub(super) fn read_all(run: &TaskRun) -> Result<Vec<Self>> {
        let timeouts = Settings::read(&run.config)?.timeouts;
        let mut instances = Vec::new();
        for spec in ServiceSpec::read_all(&run.config)? {
            let spec = Arc::new(spec);
            for (index, host) in placement::hosts(run, &spec.hosts)?.into_iter().enumerate() {
                instances.push(Self {
                    name: format!("{}.{index}", spec.id),
                    dir: ServiceDir::new(host, &spec.id, spec.user.as_deref()),
                    spec: spec.clone(),
                    timeouts,
                });
            }
        }
        Ok(instances)
    }

    /// Calls a function of `service.sh`, and returns what it prints.
    pub(super) async fn call(&self, run: &TaskRun, call: &str, blame: Blame) -> Result<String> {
        let command = Command::new(self.dir.script(call));
        let output = self.dir.host.check(&command, blame, run.cancel()).await;
        output.map_err(|error| error.within(self))
    }

    /// A command that has `function` of `service.sh` run one of the user's scripts.
    fn command(&self, run: &TaskRun, function: &str, script: &str) -> Command {
        run.command_on(&*self.dir.host, self.dir.script(function))
            .env("PERFLANE_SERVICE", &self.spec.id)
            .env("PERFLANE_SCRIPT", script)
    }

    async fn try_script(&self, run: &TaskRun, command: &Command) -> Result<(Ending, Tail)> {
        let mut output = Tail::new(1 << 20);
        match self
            .dir
            .host
            .run(command, &mut output, run.cancel())
            .await?
        {
            Ending::Cancelled => Err(Error::cancelled()),
            ending => Ok((ending, output)),
        }
    }

    /// Runs the script of `key`, if there is one. It must succeed. Returns what it printed.
    async fn script(
        &self,
        run: &TaskRun,
        key: &str,
        script: &Option<String>,
        limit: Duration,
    ) -> Result<String> {
        let Some(script) = script else {
            return Ok(String::new());
        };
        // Installing may need the rights of whoever logged in.
        let function = match key {
            "install" => "user=; run_script",
            _ => "run_script",
        };
        let command = self.command(run, function, script).timeout(limit);
        let (ending, output) = self.try_script(run, &command).await?;
        let step = format!("`{key}` of {}", self.spec.id);
        hooks::log(run, &step, self.dir.name(), &output.text())?;
        if ending.succeeded() {
            return Ok(output.text());
        }
        let message = format!("`{key}` of {self} {ending}\n{}", output.last_lines(10));
        Err(Error::new(blame_for(ending), message.trim_end()))
    }

    /// Makes its directory anew, with its own copy of the build's files, and runs `install` there.
    pub(super) async fn install(&self, run: &TaskRun) -> Result<()> {
        if let Some(user) = &self.spec.user {
            let known = self.call(run, "choose_user", Blame::Input).await;
            known.map_err(|error| error.within(format!("`user: {user}`")))?;
        }
        self.call(run, "make_directories", Blame::Infrastructure)
            .await?;
        run.upload_files(&self.dir).await?;
        let limit = self.timeouts.prepare;
        self.script(run, "install", &self.spec.install, limit)
            .await
            .map(drop)
    }

    /// Prepares it for its first start.
    pub(super) async fn init(&self, run: &TaskRun) -> Result<()> {
        self.script(run, "init", &self.spec.init, self.timeouts.prepare)
            .await
            .map(drop)
    }

    /// Runs `reset`. Without one, removes what was added after `install` and runs `init` again.
    pub(super) async fn reset(&self, run: &TaskRun) -> Result<()> {
        self.call(run, r#"rm -f "$state/output""#, Blame::Infrastructure)
            .await?;
        if self.spec.reset.is_some() {
            let limit = self.timeouts.prepare;
            let reset = self.script(run, "reset", &self.spec.reset, limit);
            return reset.await.map(drop);
        }
        self.call(run, "remove_added", Blame::Infrastructure)
            .await?;
        self.init(run).await
    }

    /// Fails if `ready` gets an answer before the first start. Tests would measure that other
    /// server until this one, which may be slow to start, fails to take the port.
    pub(super) async fn refuse_other_server(&self, run: &TaskRun) -> Result<()> {
        let own = format!("{}_HOST", variable_prefix(&self.spec.id));
        let mut addresses = OWN_ADDRESSES.into_iter().chain([own.as_str()]);
        // Any other `ready`, such as `true`, may succeed without a server.
        if !addresses.any(|address| self.spec.ready.contains(address)) {
            return Ok(());
        }
        let ready = self.command(run, "run_script", &self.spec.ready);
        let (ending, _) = self.try_script(run, &ready.timeout(FIRST_PROBE)).await?;
        if !ending.succeeded() {
            return Ok(());
        }
        Err(Error::infrastructure(format!(
            "{self} was not started, because `ready` succeeds without it: another server \
             answers at its address, or `ready` cannot fail"
        )))
    }

    /// Runs `start`, and returns once `ready` succeeds.
    pub(super) async fn start(&self, run: &TaskRun) -> Result<()> {
        let command = self.command(run, "launch", &self.spec.start);
        let launched = self
            .dir
            .host
            .check(&command, Blame::Infrastructure, run.cancel());
        launched.await.map_err(|error| error.within(self))?;
        let (blame, cause) = match self.await_ready(run, self.timeouts.start).await? {
            None => return Ok(()),
            Some(NotReady::Exited(Some(0))) => (
                Blame::Input,
                "`start` exited with status 0, but must stay in the foreground".to_owned(),
            ),
            Some(NotReady::Exited(Some(status))) => {
                let ending = Ending::Exited(status);
                (blame_for(ending), format!("`start` {ending}"))
            }
            Some(NotReady::Exited(None)) => (Blame::Test, "`start` was killed".to_owned()),
            Some(NotReady::Frozen) => (Blame::Test, "it was stopped by a signal".to_owned()),
            Some(NotReady::Silent(ending, said)) if blame_for(ending) == Blame::Input => {
                (Blame::Input, format!("`ready` {ending}{said}"))
            }
            Some(NotReady::Silent(ending, said)) => {
                let limit = duration::format(self.timeouts.start);
                let cause = format!("it was not ready within {limit}; `ready` {ending}{said}");
                (Blame::Test, cause)
            }
        };
        let log = self.log_excerpt(run).await;
        Err(Error::new(
            blame,
            format!("{self} did not start: {cause}{log}"),
        ))
    }

    /// What is wrong, if it has ended, is frozen or keeps failing `ready`.
    pub(super) async fn outage(&self, run: &TaskRun) -> Result<Option<String>> {
        let cause = match self.await_ready(run, self.timeouts.answer).await? {
            None => return Ok(None),
            Some(NotReady::Exited(Some(status))) => {
                format!("is no longer running: it {}", Ending::Exited(status))
            }
            Some(NotReady::Exited(None)) => "is no longer running".to_owned(),
            Some(NotReady::Frozen) => {
                "is frozen: a signal has stopped one of its processes".to_owned()
            }
            Some(NotReady::Silent(ending, said)) => format!(
                "is running, but did not answer within {}: `ready` {ending}{said}",
                duration::format(self.timeouts.answer)
            ),
        };
        let log = self.log_excerpt(run).await;
        Ok(Some(format!("{self} {cause}{log}")))
    }

    async fn await_ready(&self, run: &TaskRun, limit: Duration) -> Result<Option<NotReady>> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        // One attempt has the whole of `answer`, since a loaded server may be slow.
        let ready = self
            .command(run, "run_script", &self.spec.ready)
            .timeout(self.timeouts.answer);
        if let Some(down) = self.process_fault(run).await? {
            return Ok(Some(down));
        }
        loop {
            let (ending, output) = self.try_script(run, &ready).await?;
            // Another program may have answered on its port, so the process is looked at last.
            let down = self.process_fault(run).await?;
            if down.is_some() || ending.succeeded() {
                return Ok(down);
            }
            if started.elapsed() >= limit || ending == Ending::Exited(NOT_FOUND) {
                let said = match output.last_lines(3) {
                    lines if lines.is_empty() => lines,
                    lines => format!(": {lines}"),
                };
                return Ok(Some(NotReady::Silent(ending, said)));
            }
            let paused = run.cancel().run_until_cancelled(tokio::time::sleep(pause));
            paused.await.ok_or_else(Error::cancelled)?;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn process_fault(&self, run: &TaskRun) -> Result<Option<NotReady>> {
        let printed = self.call(run, "condition", Blame::Infrastructure).await?;
        let mut words = printed.lines().last().unwrap_or_default().split(' ');
        Ok(match words.next() {
            Some("running") => None,
            Some("frozen") => Some(NotReady::Frozen),
            _ => Some(NotReady::Exited(words.next().and_then(|n| n.parse().ok()))),
        })
    }

    /// The last lines of its logs, to end a message with.
    async fn log_excerpt(&self, run: &TaskRun) -> String {
        let script = format!(
            "{} | cut -z -d ' ' -f 3- | (cd \"$dir\" && xargs -0r tail -q -n 8 --) | cut -c 1-500",
            self.list_logs()
        );
        match self.call(run, &script, Blame::Infrastructure).await {
            Ok(lines) if !lines.trim().is_empty() => {
                format!("\nits log ends:\n{}", lines.trim_end())
            }
            _ => String::new(),
        }
    }

    pub(super) fn list_logs(&self) -> String {
        let patterns = self.spec.logs().unwrap_or_default();
        let patterns: Vec<_> = patterns.iter().map(|pattern| quote(pattern)).collect();
        format!("list_logs {}", patterns.join(" "))
    }

    /// The first line that `version` prints.
    pub(super) async fn version(&self, run: &TaskRun) -> Result<Option<String>> {
        let limit = self.timeouts.prepare;
        let printed = self.script(run, "version", &self.spec.version, limit);
        let printed = printed.await?;
        Ok(printed.trim().lines().next().map(str::to_owned))
    }

    /// Runs `stop` or sends SIGTERM, waits for the service to end, and kills what is left of it.
    pub(super) async fn stop(&self, run: &TaskRun) -> Result<()> {
        if self.process_fault(run).await?.is_some() {
            return self.kill(run).await;
        }
        let (started, limit) = (Instant::now(), self.timeouts.stop);
        let signal = match self.script(run, "stop", &self.spec.stop, limit).await {
            Ok(_) if self.spec.stop.is_some() => "0",
            Ok(_) => "TERM",
            Err(error) if matches!(error.blame(), Blame::Test | Blame::Input) => {
                hooks::report(run, "stop", error);
                "TERM"
            }
            Err(error) => return Err(error),
        };
        let left = || limit.saturating_sub(started.elapsed());
        let wait = format!("await_exit {signal} {}", left().as_secs());
        self.call(run, &wait, Blame::Infrastructure).await?;
        self.end_processes(run, left()).await
    }

    pub(super) async fn kill(&self, run: &TaskRun) -> Result<()> {
        self.end_processes(run, Duration::ZERO).await
    }

    async fn end_processes(&self, run: &TaskRun, grace: Duration) -> Result<()> {
        // Nothing on this machine is ever run through sudo.
        let no_sudo = match self.dir.is_local() {
            true => "sudo() { false; }",
            false => "",
        };
        let script = format!(
            "{no_sudo}\nmark=$(mark) || exit 0\nset -- \"$mark\" {}\n{END_MARKED}",
            grace.as_millis() / 50
        );
        self.call(run, &script, Blame::Infrastructure)
            .await
            .map(drop)
    }
}

/// A missing program is a mistake in the set-up. Any other failure may be the tested change's.
fn blame_for(ending: Ending) -> Blame {
    match ending {
        Ending::Exited(NOT_FOUND) => Blame::Input,
        _ => Blame::Test,
    }
}
