//! A lock: one expiring key that holds its owner's random token.

use std::time::Duration;

use crate::base::{Error, Token};
use crate::ops::Fleet;
use crate::ports::store::Write;

#[derive(Clone)]
pub(crate) struct Lock {
    key: String,
    token: String,
}

impl Lock {
    pub(crate) fn new(key: impl Into<String>) -> Self {
        Self::with_token(key, Token::random().as_str())
    }

    pub(crate) fn with_token(key: impl Into<String>, token: &str) -> Self {
        let (key, token) = (key.into(), token.to_owned());
        Self { key, token }
    }

    /// Makes `write` conditional on holding this lock.
    pub(crate) fn guard(&self, write: &mut Write) {
        write.guard(&self.key, Some(self.token.as_str()));
    }

    /// Makes `write` take this lock, and conditional on its being free.
    pub(crate) fn take(&self, write: &mut Write, ttl: Duration) {
        write.guard(&self.key, None);
        write.put_expiring(&self.key, self.token.as_str(), ttl);
    }

    /// Makes `write` free this lock, and conditional on holding it.
    pub(crate) fn release(&self, write: &mut Write) {
        self.guard(write);
        write.delete(&self.key);
    }

    /// False if the lock has lapsed.
    pub(crate) async fn renew(&self, fleet: &Fleet, ttl: Duration) -> Result<bool, Error> {
        let mut write = Write::default();
        self.guard(&mut write);
        write.put_expiring(&self.key, self.token.as_str(), ttl);
        Ok(fleet.store().write(&write).await?)
    }

    pub(crate) async fn is_held(&self, fleet: &Fleet) -> Result<bool, Error> {
        Ok(fleet.text(&self.key).await?.as_deref() == Some(self.token.as_str()))
    }
}
