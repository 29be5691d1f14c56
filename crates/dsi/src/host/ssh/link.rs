//! The connection to one machine, which is replaced when it is lost.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Login;
use super::connection::Connection;
use crate::base::error::{Error, Result};

/// The steps that follow a failure would otherwise each wait for the dead host in turn.
const REMEMBER_FAILURE: Duration = Duration::from_secs(2);

pub(super) struct Link {
    pub(super) login: Login,
    label: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// More than one only when the server allows too few sessions on each: ten, by default.
    connections: Vec<Arc<Connection>>,
    failure: Option<(Instant, Error)>,
}

impl Link {
    pub(super) fn new(name: &str, login: Login) -> Self {
        Self {
            label: format!("{name} ({}@{}:{})", login.user, login.address, login.port),
            login,
            state: Mutex::default(),
        }
    }

    pub(super) async fn connection(&self) -> Result<Arc<Connection>> {
        Ok(self.nth(0).await?.0)
    }

    /// Also says whether the connection is new.
    async fn nth(&self, index: usize) -> Result<(Arc<Connection>, bool)> {
        let mut state = self.state.lock().await;
        state.connections.retain(|connection| !connection.is_lost());
        if let Some(connection) = state.connections.get(index) {
            return Ok((connection.clone(), false));
        }
        if let Some((when, error)) = &state.failure
            && when.elapsed() < REMEMBER_FAILURE
        {
            return Err(error.clone());
        }
        let opened = Connection::open(&self.label, &self.login).await;
        match &opened {
            Ok(connection) => state.connections.push(connection.clone()),
            Err(error) => state.failure = Some((Instant::now(), error.clone())),
        }
        Ok((opened?, true))
    }

    /// A channel for one command or subsystem.
    pub(super) async fn session(&self) -> Result<(Arc<Connection>, Channel<Msg>)> {
        let mut index = 0;
        loop {
            let (connection, new) = self.nth(index).await?;
            match connection
                .guard(connection.handle.channel_open_session())
                .await?
            {
                Ok(channel) => return Ok((connection, channel)),
                Err(russh::Error::ChannelOpenFailure(_)) if !new => index += 1,
                Err(russh::Error::ChannelOpenFailure(why)) => {
                    return Err(Error::infrastructure(format!(
                        "{self} refused a session: {why:?}"
                    )));
                }
                Err(_) => return Err(connection.lost()),
            }
        }
    }
}

/// Whether the server granted the request that was last made with `want_reply`.
pub(super) async fn granted(channel: &mut Channel<Msg>) -> bool {
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => return true,
            Some(ChannelMsg::Failure) | None => return false,
            Some(_) => {}
        }
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
