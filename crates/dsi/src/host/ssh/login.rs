//! Authentication: with key files, then with the keys of an ssh-agent.

use std::path::Path;
use std::sync::Arc;

use russh::client::{Handle, Handler};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{self, HashAlg, PrivateKeyWithHashAlg};

use super::Login;

/// The error lists all that was tried.
pub(super) async fn authenticate(
    handle: &mut Handle<impl Handler>,
    login: &Login,
) -> Result<(), String> {
    let mut attempt = Attempt {
        handle,
        user: &login.user,
    };
    let mut tried = Vec::new();
    for file in &login.key_files {
        match attempt.with_file(file).await {
            Ok(()) => return Ok(()),
            Err(why) => tried.push(format!("{}: {why}", file.display())),
        }
    }
    match &login.agent {
        None => tried.push("no ssh-agent is running".to_owned()),
        Some(socket) => match attempt.with_agent(socket).await {
            Ok(()) => return Ok(()),
            Err(why) => tried.push(format!("ssh-agent: {why}")),
        },
    }
    Err(format!("no key was accepted ({})", tried.join("; ")))
}

type Refusal = Box<dyn std::error::Error + Send + Sync>;

struct Attempt<'a, H: Handler> {
    handle: &'a mut Handle<H>,
    user: &'a str,
}

impl<H: Handler> Attempt<'_, H> {
    async fn with_file(&mut self, file: &Path) -> Result<(), Refusal> {
        let text = perflane_formats::text::decode_lossy(&tokio::fs::read(file).await?);
        let key = match keys::decode_secret_key(&text.replace("\r\n", "\n"), None) {
            Err(keys::Error::KeyIsEncrypted) => Err("it has a passphrase; add it to ssh-agent")?,
            other => other?,
        };
        let hash = self.rsa_hash(key.algorithm()).await?;
        let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
        let answer = self.handle.authenticate_publickey(self.user, key).await?;
        answer.success().then_some(()).ok_or("refused".into())
    }

    async fn with_agent(&mut self, socket: &Path) -> Result<(), Refusal> {
        let mut agent = AgentClient::connect_uds(socket).await?;
        if let Some(binding) = self.handle.agent_session_binding() {
            // Only OpenSSH's agent knows this request.
            let _ = agent.bind_session(binding, false).await;
        }
        let identities = agent.request_identities().await?;
        let count = identities.len();
        for identity in identities {
            let hash = self.rsa_hash(identity.public_key().algorithm()).await?;
            let (handle, user) = (&mut *self.handle, self.user);
            let answer = match identity {
                AgentIdentity::PublicKey { key, .. } => {
                    handle
                        .authenticate_publickey_with(user, key, hash, &mut agent)
                        .await?
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    handle
                        .authenticate_certificate_with(user, certificate, hash, &mut agent)
                        .await?
                }
            };
            if answer.success() {
                return Ok(());
            }
        }
        Err(format!("{count} keys, none accepted").into())
    }

    async fn rsa_hash(&mut self, algorithm: keys::Algorithm) -> Result<Option<HashAlg>, Refusal> {
        if !algorithm.is_rsa() {
            return Ok(None);
        }
        let offered = self.handle.best_supported_rsa_hash().await?;
        Ok(offered.unwrap_or(Some(HashAlg::Sha256)))
    }
}
