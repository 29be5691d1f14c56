//! SSH keys: ours for logging in, and each host's own, learnt from its console.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use perflane_dsi::config::Config;
use perflane_dsi::{Error, Result};
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{PrivateKey, PublicKey};

use super::spec::{read, read_opt};

/// How the instances come to trust us.
#[derive(Default)]
pub(crate) struct Login {
    pub(crate) key_name: Option<String>,
    /// Holds the public half only.
    pub(crate) user_data: Option<String>,
    pub(crate) own_key: Option<PathBuf>,
}

impl Login {
    /// The task's EC2 key pair if its private key is at hand, or else a new key in `own_key`.
    pub(super) fn choose(config: &Config, own_key: PathBuf) -> Result<Self> {
        let file = read_opt::<String>(config, "ssh.key_file")?.map(|file| {
            match (file.strip_prefix("~/"), std::env::home_dir()) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => config.dir().join(&file),
            }
        });
        if file.is_some_and(|file| file.is_file()) {
            return Ok(Self {
                key_name: Some(read(config, "tfvars.ssh_key_name")?),
                ..Self::default()
            });
        }
        let as_root = read::<String>(config, "ssh.user")? == "root";
        let public = generate(&own_key).map_err(|cause| {
            Error::infrastructure(format!("cannot write {}: {cause}", own_key.display()))
        })?;
        Ok(Self {
            key_name: None,
            user_data: Some(format!(
                "#cloud-config\ndisable_root: {}\nssh_authorized_keys:\n  - {public}\n",
                !as_root
            )),
            own_key: Some(own_key),
        })
    }
}

/// Gives the public key.
fn generate(file: &Path) -> Result<String, Box<dyn std::error::Error>> {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
    fs::create_dir_all(file.parent().unwrap_or(file))?;
    let mut options = fs::File::options();
    let mut out = options
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(file)?;
    out.write_all(key.to_openssh(LineEnding::LF)?.as_bytes())?;
    Ok(key.public_key().to_openssh()?)
}

/// The best of the keys that cloud-init has printed. Lines may carry a logger's prefix, and other
/// output may fall between them.
pub(crate) fn host_key(console: &str) -> Option<String> {
    let (_, rest) = console.rsplit_once("BEGIN SSH HOST KEY KEYS")?;
    let (block, _) = rest.split_once("END SSH HOST KEY KEYS")?;
    let words: Vec<_> = block.split_whitespace().collect();
    let of_kind = |kind: &str| {
        let keys = words.windows(2).filter(|pair| pair[0] == kind);
        keys.map(|pair| pair.join(" "))
            .find(|key| PublicKey::from_openssh(key).is_ok())
    };
    ["ssh-ed25519", "ecdsa-sha2-nistp256", "ssh-rsa"]
        .into_iter()
        .find_map(of_kind)
}
