//! Certificates and key files: made afresh for servers that name some and were given none.

use std::path::Path;

use base64::Engine;
use mongodb::options::TlsOptions;

use super::certificates::{self, Certificates};
use super::server::{KEY_FILE, Server};
use crate::base::error::{Blame, OrBlame, Result};
use crate::host::{Command, quote};
use crate::runtime::task_run::TaskRun;

/// A server's TLS options, under their present names or those from before MongoDB 4.2.
struct Settings {
    key_file: Option<String>,
    password: Option<String>,
    ca_file: Option<String>,
    wants_client_certificate: bool,
}

impl Settings {
    fn of(server: &Server) -> Option<Self> {
        let option = |new: &str, old: &str| {
            server
                .text(&format!("net.tls.{new}"))
                .or_else(|| server.text(&format!("net.ssl.{old}")))
        };
        option("mode", "mode").filter(|mode| mode != "disabled")?;
        let optional = ["tls", "ssl"].iter().any(|name| {
            let allowed = server
                .config
                .at(&format!("net.{name}.allowConnectionsWithoutCertificates"));
            allowed.and_then(|allowed| allowed.as_bool()) == Some(true)
        });
        let ca_file = option("CAFile", "CAFile");
        Some(Self {
            key_file: option("certificateKeyFile", "PEMKeyFile"),
            password: option("certificateKeyFilePassword", "PEMKeyPassword"),
            wants_client_certificate: ca_file.is_some() && !optional,
            ca_file,
        })
    }
}

/// How the driver reaches `server`, if by TLS. A key that it needs is copied into `scratch`.
pub(super) async fn client_options(server: &Server, scratch: &Path) -> Result<Option<TlsOptions>> {
    let Some(settings) = Settings::of(server) else {
        return Ok(None);
    };
    let mut options = TlsOptions::default();
    // No certificate names the end of a tunnel, and the host was verified when it was connected.
    options.allow_invalid_certificates = Some(true);
    let copy = scratch.join("member.pem");
    if let Some(key_file) = settings
        .key_file
        .filter(|_| settings.wants_client_certificate)
        && server.host.download(&key_file, &copy).await?
    {
        let encrypted = std::fs::read_to_string(&copy).is_ok_and(|pem| pem.contains("ENCRYPTED"));
        options.tls_certificate_key_file_password = settings
            .password
            .filter(|_| encrypted)
            .map(String::into_bytes);
        options.cert_key_file_path = Some(copy);
    }
    Ok(Some(options))
}

/// Gives the servers the key file of `authentication.enforce`, and certificates if they lack them.
pub(super) async fn provide_credentials(run: &TaskRun, servers: &[&Server]) -> Result<()> {
    let key = base64::engine::general_purpose::STANDARD.encode(rand::random::<[u8; 30]>());
    for server in servers {
        if server.text("security.keyFile").as_deref() == Some(KEY_FILE) {
            server.host.write(KEY_FILE, key.as_bytes(), 0o600).await?;
        }
    }
    let mut wanted = Vec::new();
    for server in servers {
        if let Some(Settings {
            key_file: Some(key_file),
            ca_file,
            ..
        }) = Settings::of(server)
        {
            // What an earlier run made may name other hosts, so it is marked and replaced.
            let (file, mark) = (quote(&key_file), quote(&format!("{key_file}.generated")));
            let probe = format!("if [ -e {file} ] && ! cmp -s {file} {mark}; then echo own; fi");
            let found = server
                .host
                .check(&Command::new(probe), Blame::Infrastructure, run.cancel())
                .await?;
            if found.contains("own") {
                return Ok(());
            }
            wanted.push((&server.host, key_file, ca_file));
        }
    }
    let Some((_, key_file, ca_file)) = wanted.first().cloned() else {
        return Ok(());
    };
    let Certificates { member, authority } = make_certificates(run, servers).await?;
    // Clients find the files where the first server has them.
    wanted.push((run.client(), key_file, ca_file));
    for (host, key_file, ca_file) in wanted {
        host.write(&key_file, member.as_bytes(), 0o600).await?;
        host.write(&format!("{key_file}.generated"), member.as_bytes(), 0o600)
            .await?;
        if let Some(ca_file) = ca_file {
            host.write(&ca_file, authority.as_bytes(), 0o644).await?;
        }
    }
    Ok(())
}

async fn make_certificates(run: &TaskRun, servers: &[&Server]) -> Result<Certificates> {
    let hostnames = run
        .hosts
        .all()
        .iter()
        .filter_map(|machine| machine.address.private_hostname.as_deref());
    let addresses = servers.iter().map(|server| server.address.as_str());
    let names = addresses.chain(hostnames).chain(["localhost", "127.0.0.1"]);
    let names = names.map(String::from).collect();
    // Making RSA keys takes long enough to delay other tasks.
    let made = tokio::task::spawn_blocking(|| certificates::make(names)).await;
    made.expect("making certificates does not panic")
        .or_infrastructure("cannot make TLS certificates")
}
