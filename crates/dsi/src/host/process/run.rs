//! Runs one command on this machine and streams its output.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::libc;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use super::{Family, tree};
use crate::base::error::{Blame, Error, OrBlame, Result};
use crate::host::{Command, Ending, Output, Watchdog};

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A worker's credentials. Commands do not get them, as a test could print or use them.
const FLEET_CREDENTIALS: [&str; 6] = [
    "PERFLANE_NOTIFY_TOKEN",
    "PERFLANE_AMQP_URL",
    "PERFLANE_REDIS_URL",
    "PERFLANE_TOKEN",
    "PERFLANE_EVERGREEN_SECRET",
    "PERFLANE_JENKINS_TOKEN",
];
const CHUNK_BYTES: usize = 64 << 10;

/// Runs `command` in `directory`, with `env` beneath the command's own variables.
pub(crate) async fn run(
    family: &Family,
    directory: &Path,
    env: &[(String, String)],
    command: &Command,
    output: Output<'_>,
    cancel: &CancellationToken,
) -> Result<Ending> {
    if cancel.is_cancelled() {
        return Ok(Ending::Cancelled);
    }
    let mut running =
        Running::start(family.next_mark(), directory, env, command).map_err(|cause| {
            // A NUL byte or an oversized variable is the command's own fault.
            let blame = match cause.kind() {
                ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Blame::Input,
                _ => Blame::Infrastructure,
            };
            let place = directory.display();
            Error::new(blame, format!("cannot start bash in {place}: {cause}"))
        })?;
    let ending = running
        .watch(Watchdog::start(command, cancel), output)
        .await;
    if !matches!(ending, Ok(Ending::Exited(_))) {
        running.end().await;
    }
    ending
        .and_then(|ending| running.drain(output).map(|()| ending))
        .or_infrastructure("cannot keep the output of a command")
}

struct Running {
    shell: Child,
    mark: u64,
    /// The reading end of the pipe or terminal, until it is drained.
    source: Option<Receiver>,
    buffer: Vec<u8>,
}

impl Running {
    fn start(
        mark: u64,
        directory: &Path,
        env: &[(String, String)],
        command: &Command,
    ) -> io::Result<Self> {
        let (source, sink) = if command.pty { terminal()? } else { pipe()? };
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let source = Receiver::from_owned_fd_unchecked(source)?;
        let mut bash = tokio::process::Command::new("bash");
        for name in FLEET_CREDENTIALS {
            bash.env_remove(name);
        }
        bash.arg("-c")
            .arg(&command.script)
            .current_dir(directory)
            .envs(
                env.iter()
                    .chain(&command.env)
                    .map(|(name, value)| (name, value)),
            )
            .stdin(Stdio::null())
            .stdout(sink.try_clone()?)
            .stderr(sink);
        detach_and_mark(&mut bash, mark, command.pty);
        Ok(Self {
            shell: bash.spawn()?,
            mark,
            source: Some(source),
            buffer: vec![0; CHUNK_BYTES],
        })
    }

    async fn watch(
        &mut self,
        mut watchdog: Watchdog<'_>,
        output: Output<'_>,
    ) -> io::Result<Ending> {
        let mut closed = false;
        loop {
            let source = self.source.as_mut().filter(|_| !closed);
            tokio::select! {
                biased;
                status = self.shell.wait() => return Ok(Ending::Exited(code(status?))),
                ending = watchdog.expired() => return Ok(ending),
                Some(count) = async { Some(read(source?, &mut self.buffer).await) } => {
                    // A terminal stays open until the shell exits: closing it would send SIGHUP.
                    closed = count == 0;
                    output.write_all(&self.buffer[..count])?;
                    watchdog.note_output();
                    tokio::task::consume_budget().await;
                }
            }
        }
    }

    /// Ends the shell and all that it started.
    async fn end(&mut self) {
        let (marks, session) = (self.mark..self.mark + 1, self.session());
        let _ = tokio::task::spawn_blocking(move || tree::end(&marks, session, GRACE)).await;
        let _ = tokio::time::timeout(GRACE, self.shell.wait()).await;
    }

    fn session(&self) -> Option<i32> {
        self.shell.id().map(u32::cast_signed)
    }

    /// Takes what the command wrote before it ended.
    fn drain(&mut self, output: Output<'_>) -> io::Result<()> {
        let Some(mut source) = self.source.take() else {
            return Ok(());
        };
        // More than a pipe can hold must come from something left in the background.
        let mut left: usize = 1 << 20;
        while left > 0 {
            match nix::unistd::read(&source, &mut self.buffer) {
                Err(nix::errno::Errno::EAGAIN) => break,
                Ok(0) | Err(_) => return Ok(()),
                Ok(count) => {
                    output.write_all(&self.buffer[..count])?;
                    left = left.saturating_sub(count);
                }
            }
        }
        // A server left in the background would die of SIGPIPE if nobody read its output.
        let mut buffer = std::mem::take(&mut self.buffer);
        tokio::spawn(async move {
            while read(&mut source, &mut buffer).await > 0 {
                tokio::task::consume_budget().await;
            }
        });
        Ok(())
    }
}

impl Drop for Running {
    /// Kills the command if its future is dropped, since nothing would end it later.
    fn drop(&mut self) {
        if let Some(session) = self.session() {
            tree::end(&(self.mark..self.mark + 1), Some(session), Duration::ZERO);
        }
    }
}

/// Returns 0 at the end, which a terminal reports as an error.
async fn read(source: &mut Receiver, buffer: &mut [u8]) -> usize {
    source.read(buffer).await.unwrap_or(0)
}

fn code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// Both ends are close-on-exec from the start, so that no other thread's child inherits them.
#[cfg(target_os = "linux")]
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    use nix::pty;

    let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let master = pty::posix_openpt(flags)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let name = pty::ptsname_r(&master)?;
    let slave = nix::fcntl::open(name.as_str(), flags, nix::sys::stat::Mode::empty())?;
    Ok((master.into(), slave))
}

#[cfg(not(target_os = "linux"))]
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let ends = nix::pty::openpty(None, None)?;
    Ok((ends.master, ends.slave))
}

/// Gives the child a session of its own, so that Ctrl-C reaches only perflane, and its mark.
#[expect(
    unsafe_code,
    reason = "std has no safe way to act between fork and exec"
)]
fn detach_and_mark(bash: &mut tokio::process::Command, mark: u64, pty: bool) {
    // SAFETY: the closure makes only plain system calls, on memory of its own, and allocates
    // nothing, as is required after a fork.
    unsafe {
        bash.pre_exec(move || {
            nix::unistd::setsid()?;
            if pty {
                libc::ioctl(libc::STDOUT_FILENO, libc::TIOCSCTTY as _, 0);
            }
            // Under a lower hard limit this fails, and the processes are found by their session
            // alone.
            #[cfg(target_os = "linux")]
            libc::setrlimit(
                libc::RLIMIT_LOCKS,
                &libc::rlimit {
                    rlim_cur: mark,
                    rlim_max: libc::RLIM_INFINITY,
                },
            );
            Ok(())
        });
    }
}
