//! Passes the logs of running units from workers to readers, only on request.
//!
//! A reader asks for a piece, and the worker answers under a key that names the piece. All of these
//! keys expire, so a crash leaves nothing behind. A request that is lost is simply made again.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use perflane_scheduler::BuildId;
use serde::{Deserialize, Serialize};

use crate::base::{Error, encode};
use crate::ops::{Claim, Fleet};
use crate::ports::store::Write;
use crate::records::keys;

/// Longer than a worker's pause between reports, and than a page's between loads.
const LIFETIME: Duration = Duration::from_secs(10);
const MOST_REQUESTS: usize = 16;

/// What follows `offset` in one of a claim's [`crate::records::LiveLog`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogPiece {
    pub log: u32,
    pub offset: u64,
}

impl LogPiece {
    pub fn new(log: u32, offset: u64) -> Self {
        Self { log, offset }
    }

    fn key(self, build: &BuildId, claim: &str) -> String {
        let requests = keys::log_requests(build, claim);
        format!("{requests}/{}/{}", self.log, self.offset)
    }
}

impl Fleet {
    /// The piece in Base64, if the worker has sent it. Otherwise this asks the worker for it.
    pub async fn log_piece(
        &self,
        build: &BuildId,
        claim: &str,
        piece: LogPiece,
    ) -> Result<Option<String>, Error> {
        if let Some(sent) = self.text(&piece.key(build, claim)).await? {
            return Ok(Some(sent));
        }
        let key = keys::log_requests(build, claim);
        let mut requests = self.log_requests(&key).await?;
        if requests.len() < MOST_REQUESTS && !requests.contains(&piece) {
            requests.push(piece);
            self.put_briefly(key, encode(&requests)).await?;
        }
        Ok(None)
    }

    async fn log_requests(&self, key: &str) -> Result<Vec<LogPiece>, Error> {
        let text = self.text(key).await?.unwrap_or_default();
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }

    async fn put_briefly(&self, key: String, value: String) -> Result<(), Error> {
        let mut write = Write::default();
        write.put_expiring(key, value, LIFETIME);
        self.store().write(&write).await?;
        Ok(())
    }
}

impl Claim {
    /// What readers have asked for since the last call, oldest first.
    pub async fn take_log_requests(&self) -> Result<Vec<LogPiece>, Error> {
        let key = keys::log_requests(&self.job().id.build, self.token().as_str());
        let requests = self.fleet.log_requests(&key).await?;
        if !requests.is_empty() {
            // Deleting the key would make the embedded store write to its disk.
            self.fleet.put_briefly(key, String::new()).await?;
        }
        Ok(requests)
    }

    pub async fn send_log_piece(&self, piece: LogPiece, bytes: &[u8]) -> Result<(), Error> {
        let key = piece.key(&self.job().id.build, self.token().as_str());
        self.fleet.put_briefly(key, BASE64.encode(bytes)).await
    }
}
