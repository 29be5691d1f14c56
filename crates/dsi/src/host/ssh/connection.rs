//! One SSH connection, and the detection of its loss.

use std::collections::HashMap;
use std::net::{Shutdown, SocketAddr};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use russh::client::{self, ChannelOpenHandle, DisconnectReason, Handle, Msg, Session};
use russh::keys::agent::AgentSessionBinding;
use russh::keys::agent::client::AgentClient;
use russh::keys::{Algorithm, PublicKeyOrCertificate};
use russh::{Channel, Preferred};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpStream, UnixStream};
use tokio_util::sync::CancellationToken;

use super::{Login, login};
use crate::base::error::{Error, ErrorKind, Result};

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why the server's key cannot be accepted.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct KeyRefused(String);

pub(super) struct Connection {
    pub(super) handle: Handle<Events>,
    shared: Arc<Shared>,
    label: String,
    _socket: Socket,
}

/// What the connection and the handler of its events both know.
struct Shared {
    login: Login,
    lost: CancellationToken,
    why_lost: OnceLock<String>,
    /// Where connections to each port of the host go on this machine.
    routes: Mutex<HashMap<u16, SocketAddr>>,
    binding: OnceLock<AgentSessionBinding>,
}

/// Closes on drop, which also frees russh's task from a write that a frozen server never takes.
struct Socket(std::net::TcpStream);

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

impl Shared {
    fn lose(&self, why: impl ToString) {
        self.why_lost.get_or_init(|| why.to_string());
        self.lost.cancel();
    }

    fn routes(&self) -> std::sync::MutexGuard<'_, HashMap<u16, SocketAddr>> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    /// `label` names the host in errors.
    pub(super) async fn open(label: &str, login: &Login) -> Result<Arc<Self>> {
        let opened =
            tokio::time::timeout(login.time_limit, Self::boxed_handshake(label, login)).await;
        let connection = opened
            .unwrap_or_else(|_| Err(format!("no answer in {:.1?}", login.time_limit).into()))
            .map(Arc::new)
            .map_err(|cause| {
                let error = Error::infrastructure(format!("cannot log in to {label}: {cause}"));
                match cause.is::<KeyRefused>() {
                    true => error.with_kind(ErrorKind::HostKey),
                    false => error,
                }
            })?;
        tokio::spawn(keep_alive(Arc::downgrade(&connection), login.time_limit));
        Ok(connection)
    }

    /// Unboxed, the compiler proves russh's large future `Send` again for every path of calls that
    /// leads here, which adds over a minute to each build.
    fn boxed_handshake<'a>(label: &'a str, login: &'a Login) -> BoxFuture<'a, Result<Self, Cause>> {
        Box::pin(Self::handshake(label, login))
    }

    async fn handshake(label: &str, login: &Login) -> Result<Self, Cause> {
        let stream = TcpStream::connect((login.address.as_str(), login.port)).await?;
        // Small messages wait 40 ms each without this.
        stream.set_nodelay(true)?;
        let socket = Socket(stream.into_std()?);
        let stream = TcpStream::from_std(socket.0.try_clone()?)?;
        let shared = Arc::new(Shared {
            login: login.clone(),
            lost: CancellationToken::new(),
            why_lost: OnceLock::new(),
            routes: Mutex::default(),
            binding: OnceLock::new(),
        });
        let config = Arc::new(config(login)?);
        let mut handle = client::connect_stream(config, stream, Events(shared.clone())).await?;
        if let Some(binding) = handle.agent_session_binding() {
            shared.binding.get_or_init(|| binding.clone());
        }
        login::authenticate(&mut handle, login).await?;
        Ok(Self {
            handle,
            shared,
            label: label.to_owned(),
            _socket: socket,
        })
    }

    pub(super) fn is_lost(&self) -> bool {
        self.shared.lost.is_cancelled() || self.handle.is_closed()
    }

    /// Awaits `work` for as long as the connection lasts.
    pub(super) async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.shared.lost.cancelled() => Err(self.lost()),
        }
    }

    pub(super) fn lost(&self) -> Error {
        let why = self
            .shared
            .why_lost
            .get()
            .map_or("it was closed", String::as_str);
        Error::infrastructure(format!("lost the connection to {}: {why}", self.label))
    }

    pub(super) fn route(&self, port: u16, to: Option<SocketAddr>) {
        match to {
            Some(to) => self.shared.routes().insert(port, to),
            None => self.shared.routes().remove(&port),
        };
    }
}

fn config(login: &Login) -> Result<client::Config, KeyRefused> {
    // A server has keys of several kinds; ask first for a kind that we can check.
    let known = login
        .trust
        .known(&login.address, login.port)
        .map_err(KeyRefused)?;
    let is_known = |kind: &Algorithm| {
        let mut kinds = known.iter().map(|key| key.algorithm());
        kinds.any(|known| known == *kind || (known.is_rsa() && kind.clone().is_rsa()))
    };
    let mut preferred = Preferred::default();
    preferred.key.to_mut().sort_by_key(|kind| !is_known(kind));
    Ok(client::Config {
        preferred,
        // A channel whose buffer is full holds up all the others.
        channel_buffer_size: 1024,
        ..client::Config::default()
    })
}

async fn keep_alive(connection: Weak<Connection>, time_limit: Duration) {
    loop {
        tokio::time::sleep(time_limit / 4).await;
        let Some(connection) = connection
            .upgrade()
            .filter(|open| !open.shared.lost.is_cancelled())
        else {
            return;
        };
        match tokio::time::timeout(time_limit, connection.handle.send_ping()).await {
            Ok(Ok(())) => {}
            Ok(Err(cause)) => connection.shared.lose(cause),
            Err(_) => connection
                .shared
                .lose(format!("no answer in {time_limit:.1?}")),
        }
    }
}

/// Answers the server. A channel that it opens is refused unless we asked for it.
pub(super) struct Events(Arc<Shared>);

impl client::Handler for Events {
    type Error = Cause;

    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Cause> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = key else {
            return Ok(false);
        };
        let login = &self.0.login;
        login
            .trust
            .check(&login.address, login.port, key)
            .map_err(KeyRefused)?;
        Ok(true)
    }

    async fn server_channel_open_forwarded_tcpip(
        &mut self,
        channel: Channel<Msg>,
        _address: &str,
        port: u32,
        _from_address: &str,
        _from_port: u32,
        reply: ChannelOpenHandle,
        _session: &mut Session,
    ) -> Result<(), Cause> {
        let port = u16::try_from(port)?;
        let route = self.0.routes().get(&port).copied();
        if let Some(to) = route {
            reply.accept().await;
            let mut far = channel.into_stream();
            tokio::spawn(async move {
                copy_bidirectional(&mut far, &mut TcpStream::connect(to).await?).await
            });
        }
        Ok(())
    }

    async fn server_channel_open_agent_forward(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _session: &mut Session,
    ) -> Result<(), Cause> {
        let login = &self.0.login;
        if let Some(socket) = login.agent.clone().filter(|_| login.forward_agent) {
            reply.accept().await;
            let (mut far, binding) = (channel.into_stream(), self.0.binding.get().cloned());
            tokio::spawn(async move {
                let mut near = UnixStream::connect(socket).await?;
                if let Some(binding) = binding {
                    // Lets OpenSSH's agent enforce its limits on forwarded keys. Others decline.
                    let _ = AgentClient::connect(&mut near)
                        .bind_session(&binding, true)
                        .await;
                }
                copy_bidirectional(&mut far, &mut near).await
            });
        }
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<Cause>) -> Result<(), Cause> {
        match reason {
            DisconnectReason::ReceivedDisconnect(info) => {
                self.0.lose(info.message);
                Ok(())
            }
            DisconnectReason::Error(cause) => {
                self.0.lose(&cause);
                Err(cause)
            }
        }
    }
}
