//! Runs one command on a host and streams its output.
//!
//! sshd ends nothing when a client goes away, so a command is marked as it is on this machine (see
//! [`crate::host::process`]), and a second command ends all that carries the mark.

use std::sync::Arc;
use std::time::Duration;

use russh::client::Msg;
use russh::{Channel, ChannelMsg, Pty, Sig};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::frame::Frame;
use super::link::{Link, granted};
use crate::base::error::{Error, OrBlame, Result};
use crate::host::process::FamilyId;
use crate::host::{Command, END_MARKED, Ending, Output, Tail, Watchdog, quote};

/// All that the login shell sees, whichever shell it is. The script follows on standard input,
/// which keeps the values of variables out of the host's list of processes.
const READER: &str = r#"exec bash --norc -c 'read -r script && eval "eval $script"'"#;

/// A terminal that neither repeats that script nor limits its length.
const RAW_INPUT: [(Pty, u32); 2] = [(Pty::ECHO, 0), (Pty::ICANON, 0)];

/// Once the session closes, the second cat keeps what is left in the background from SIGPIPE.
/// Neither may die of a script that signals its process group.
const RELAY: &str = "trap '' INT TERM; exec > >(cat; exec cat >/dev/null); trap - INT TERM";

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// Linux's limit on one argument or variable.
const MAX_WORD_BYTES: usize = 128 << 10;

pub(super) async fn run(
    link: &Arc<Link>,
    mark: u64,
    command: &Command,
    output: Output<'_>,
    cancel: &CancellationToken,
) -> Result<Ending> {
    let frame = Frame::new();
    let script = launcher(&frame, mark, command)?;
    let mut watchdog = Watchdog::start(command, cancel);
    let mut end_on_drop = EndOnDrop(Some((link.clone(), mark)));
    let mut session = tokio::select! {
        biased;
        () = cancel.cancelled() => return Ok(Ending::Cancelled),
        session = Session::start(link, frame, &script, command.pty) => session?,
    };
    let ending = loop {
        tokio::select! {
            biased;
            ending = watchdog.expired() => break ending,
            status = session.step(output) => match status? {
                Some(status) => break Ending::Exited(status),
                None => watchdog.note_output(),
            },
        }
    };
    if !matches!(ending, Ending::Exited(_)) {
        session.end(link, mark, output).await?;
    }
    end_on_drop.0 = None;
    Ok(ending)
}

/// Kills what the commands of a cluster have left running.
pub(super) async fn end_family(link: &Link, family: FamilyId) -> Result<()> {
    end_marked(link, &format!("{family}[0-9]{{6}}"), Duration::ZERO).await
}

async fn end_marked(link: &Link, pattern: &str, grace: Duration) -> Result<()> {
    let script = format!(
        "set -- {} {}\n{}",
        quote(pattern),
        grace.as_millis() / 50,
        END_MARKED
    );
    let mut said = Tail::new(4096);
    let work = async { Session::plain(link, &script).await?.finish(&mut said).await };
    let doing = format!("cannot end processes on {link}");
    let limit = link.login.time_limit + Duration::from_secs(60);
    match timeout(limit, work).await.or_infrastructure(&doing)?? {
        0 => Ok(()),
        _ => Err(said.last_lines(5)).or_infrastructure(doing),
    }
}

fn launcher(frame: &Frame, mark: u64, command: &Command) -> Result<String> {
    let mut exports = String::new();
    for (name, value) in &command.env {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || name.chars().next().is_none_or(|c| c.is_ascii_digit()) {
            return Err(Error::input(format!(
                "{name:?} is not a name for a variable"
            )));
        }
        exports += &format!("export {name}={}\n", word(value)?);
    }
    let relay = if command.pty { "" } else { RELAY };
    Ok(format!(
        "cd || exit\nexec </dev/null 2>/dev/null\n{relay}\n\
         (\nexec 2>&1\nulimit -S -x {mark}\nexport PATH=\"$HOME/bin:$PATH\"\n{exports}{}\n\
         exec -a bash \"$BASH\" --norc -c {}\n)\n{}",
        frame.opening(),
        word(&command.script)?,
        frame.closing()
    ))
}

fn word(text: &str) -> Result<String> {
    if text.contains('\0') || text.len() >= MAX_WORD_BYTES {
        return Err(Error::input(
            "a command or variable must be under 128 KiB and hold no NUL byte",
        ));
    }
    Ok(quote(text))
}

/// Ends a command whose future was dropped or whose connection was lost, if the host can be
/// reached.
struct EndOnDrop(Option<(Arc<Link>, u64)>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if let (Some((link, mark)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime
                .spawn(async move { end_marked(&link, &mark.to_string(), Duration::ZERO).await });
        }
    }
}

/// A script that is running on a host.
pub(super) struct Session {
    connection: Arc<Connection>,
    /// Taken only on drop.
    channel: Option<Channel<Msg>>,
    frame: Frame,
    /// How sshd says the session ended, which counts only if the frame never closes.
    exit: Option<i32>,
    label: String,
}

impl Session {
    /// A script of our own: it carries no mark, and its standard input stays open.
    pub(super) async fn plain(link: &Link, script: &str) -> Result<Self> {
        let frame = Frame::new();
        let script = format!(
            "{}\n(\n{script}\n) 2>&1\n{}",
            frame.opening(),
            frame.closing()
        );
        Self::start(link, frame, &script, false).await
    }

    async fn start(link: &Link, frame: Frame, script: &str, pty: bool) -> Result<Self> {
        let (connection, mut channel) = link.session().await?;
        let forward_agent = link.login.forward_agent && link.login.agent.is_some();
        // One line of plain ASCII, in which a terminal finds no control character.
        let line = format!("$'{}'\n", script.as_bytes().escape_ascii());
        let requests = async {
            if forward_agent {
                channel.agent_forward(false).await?;
            }
            if pty {
                channel
                    .request_pty(true, "dumb", 200, 50, 0, 0, &RAW_INPUT)
                    .await?;
                if !granted(&mut channel).await {
                    return Ok(false);
                }
            }
            channel.exec(false, READER).await?;
            channel.data_bytes(line).await.map(|()| true)
        };
        let started = connection.guard(requests).await?;
        let session = Self {
            connection,
            channel: Some(channel),
            frame,
            exit: None,
            label: link.to_string(),
        };
        match started {
            Ok(true) => Ok(session),
            Ok(false) => Err(Error::infrastructure(format!("{link} refused a terminal"))),
            Err(_) => Err(session.connection.lost()),
        }
    }

    /// Handles the next message, and returns the exit status once there is one. Safe to cancel.
    pub(super) async fn step(&mut self, output: Output<'_>) -> Result<Option<i32>> {
        let channel = self
            .channel
            .as_mut()
            .ok_or_else(|| self.connection.lost())?;
        match self.connection.guard(channel.wait()).await? {
            Some(ChannelMsg::Data { data }) => output
                .write_all(&self.frame.feed(&data))
                .or_infrastructure("cannot keep the output of a command")?,
            Some(ChannelMsg::ExtendedData { data, .. }) if !self.frame.started() => {
                self.frame.feed(&data);
            }
            Some(ChannelMsg::ExitStatus { exit_status }) => {
                self.exit = Some(exit_status.cast_signed())
            }
            Some(ChannelMsg::ExitSignal { signal_name, .. }) => {
                self.exit = Some(128 + number(&signal_name))
            }
            Some(ChannelMsg::Close) | None => return self.closed().map(Some),
            Some(_) => {}
        }
        Ok(self.frame.status())
    }

    /// The frame stays open when a script kills its whole process group.
    fn closed(&self) -> Result<i32> {
        match self.exit {
            None => Err(self.connection.lost()),
            Some(status) if self.frame.started() => Ok(status),
            Some(status) => Err(Error::infrastructure(format!(
                "cannot start bash on {} (status {status}): {}",
                self.label,
                self.frame.preamble()
            ))),
        }
    }

    pub(super) async fn send(&mut self, text: &'static str) -> Result<()> {
        let channel = self
            .channel
            .as_ref()
            .ok_or_else(|| self.connection.lost())?;
        let sent = self.connection.guard(channel.data_bytes(text)).await?;
        sent.map_err(|_| self.connection.lost())
    }

    async fn finish(&mut self, output: Output<'_>) -> Result<i32> {
        loop {
            if let Some(status) = self.step(output).await? {
                return Ok(status);
            }
        }
    }

    async fn end(&mut self, link: &Link, mark: u64, output: Output<'_>) -> Result<()> {
        // Until the frame opens, there may be no mark to find.
        let opened = async {
            while !self.frame.started() && self.step(output).await?.is_none() {}
            Ok::<_, Error>(())
        };
        let doing = format!("cannot start bash on {link}");
        timeout(link.login.time_limit, opened)
            .await
            .or_infrastructure(doing)??;

        // The output must be read meanwhile, or it would hold up the connection.
        let pattern = mark.to_string();
        let mut ended = std::pin::pin!(end_marked(link, &pattern, GRACE));
        if self.frame.status().is_some() {
            return ended.await;
        }
        let mut rest = std::pin::pin!(self.finish(output));
        tokio::select! {
            ended = &mut ended => {
                let _ = timeout(GRACE, rest).await;
                ended
            }
            _ = &mut rest => ended.await,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Of russh's types, only the stream closes its channel when dropped.
        if tokio::runtime::Handle::try_current().is_ok() {
            drop(self.channel.take().map(Channel::into_stream));
        }
    }
}

fn number(signal: &Sig) -> i32 {
    match signal {
        Sig::HUP => 1,
        Sig::INT => 2,
        Sig::QUIT => 3,
        Sig::KILL => 9,
        _ => 15,
    }
}
