//! Whether a server's key is the one that we expect.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use russh::keys::known_hosts::known_host_keys_path;
use russh::keys::{HashAlg, PublicKey};

/// Which keys a server may present.
#[derive(Clone, Debug)]
pub(crate) enum Trust {
    Key(PublicKey),
    /// Those in a file of OpenSSH's format. With `accept_new`, a host that has none gets its own added.
    KnownHosts {
        file: PathBuf,
        accept_new: bool,
    },
}

impl Trust {
    pub(super) fn known(&self, address: &str, port: u16) -> Result<Vec<PublicKey>, String> {
        match self {
            Self::Key(key) => Ok(vec![key.clone()]),
            Self::KnownHosts { file, .. } => {
                known_host_keys_path(&address.to_lowercase(), port, file)
                    .map(|keys| keys.into_iter().map(|(_, key)| key).collect())
                    .map_err(|cause| format!("cannot read its key in {}: {cause}", file.display()))
            }
        }
    }

    /// The error says why `key` is refused and what to do about it.
    pub(super) fn check(&self, address: &str, port: u16, key: &PublicKey) -> Result<(), String> {
        let known = self.known(address, port)?;
        let matches = known.iter().any(|known| known.key_data() == key.key_data());
        let print = key.fingerprint(HashAlg::Sha256);
        let (file, accept_new) = match self {
            Self::Key(_) if matches => return Ok(()),
            Self::Key(_) => return Err(format!("its key, {print}, is not its host_key")),
            Self::KnownHosts { file, accept_new } => (file, *accept_new),
        };
        let name = match port {
            22 => address.to_lowercase(),
            _ => format!("[{}]:{port}", address.to_lowercase()),
        };
        let text = key.to_openssh().map_err(|cause| cause.to_string())?;
        let shown = file.display();
        if is_revoked(file, &text) {
            Err(format!("its key, {print}, is revoked in {shown}"))
        } else if matches {
            Ok(())
        } else if !known.is_empty() {
            Err(format!(
                "its key has changed to {print}. If the machine was reinstalled, forget the old key \
                 with: ssh-keygen -R '{name}' -f '{shown}'"
            ))
        } else if accept_new {
            tracing::warn!("trusting the new key {print} of {name} from now on");
            append(file, &format!("{name} {text}"))
                .map_err(|cause| format!("cannot add its key to {shown}: {cause}"))
        } else {
            Err(format!(
                "its key, {print}, is not known. If that is right, set `ssh: {{accept_new_keys: true}}`, \
                 give it as the host's `host_key`, or add this line to {shown}:\n{name} {text}"
            ))
        }
    }
}

fn is_revoked(file: &Path, key: &str) -> bool {
    let encoded = key.split(' ').nth(1);
    let text = fs::read(file).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().any(|line| {
        let mut words = line.split_whitespace();
        words.next() == Some("@revoked") && words.nth(2) == encoded
    })
}

/// One write of a whole line, as hosts connect in parallel.
fn append(file: &Path, line: &str) -> std::io::Result<()> {
    if let Some(directory) = file.parent() {
        fs::create_dir_all(directory)?;
    }
    let mut out = File::options().append(true).create(true).open(file)?;
    let unfinished = fs::read(file)?.last().is_some_and(|last| *last != b'\n');
    let start = if unfinished { "\n" } else { "" };
    out.write_all(format!("{start}{line}\n").as_bytes())
}
