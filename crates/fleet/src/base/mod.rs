//! Errors, encoding, time, random tokens and retries. It imports no other folder.

mod address;
mod error;
mod retry;
mod stored;
mod time;
mod token;

pub use address::without_password;
pub use error::{Error, StoreError};
pub use retry::{Backoff, retry_store};
pub use stored::Seen;
pub(crate) use stored::{decode, encode};
pub use time::now;
pub use token::Token;
pub(crate) use token::random_name;
