//! Random values that identify a lock's holder, a release or a claim.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        Self(hex::encode(rand::random::<[u8; 16]>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A name for people to read and type: no digits that look like letters, no vowels to spell
/// words with, and a letter first so that nothing reads it as a number.
pub(crate) fn random_name(length: usize) -> String {
    const CHARACTERS: &[u8] = b"bcdfghjkmnpqrstvwxz23456789";
    const LETTERS: usize = 19;
    let character =
        |at| CHARACTERS[rand::random_range(0..if at == 0 { LETTERS } else { CHARACTERS.len() })];
    (0..length).map(|at| char::from(character(at))).collect()
}
