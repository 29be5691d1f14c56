//! Certificates and key files: made afresh for servers that name some and were given none.

use std::path::Path;

use base64::Engine;
use mongodb::options::TlsOptions;

use super::server::{KEY_FILE, Server};
use crate::error::{Blame, OrBlame, Result};
use crate::host::{Command, quote};
use crate::run::Run;

/// Makes `ca.crt`, and `member.pem` for the names in `$NAMES`, in `$DIRECTORY`.
const MAKE_CERTIFICATES: &str = r#"set -e
cd "$DIRECTORY"
printf '[req]\ndistinguished_name=dn\n[dn]\n[ca]\nbasicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign\nsubjectKeyIdentifier=hash\n' > ssl.cnf
printf '[member]\nextendedKeyUsage=serverAuth,clientAuth\nauthorityKeyIdentifier=keyid\nsubjectAltName=%s\n' "$NAMES" >> ssl.cnf
request() { openssl req -config ssl.cnf -newkey rsa:2048 -nodes -sha256 "$@"; }
request -x509 -extensions ca -days 365 -subj '/O=perflane/CN=test authority' -keyout ca.key -out ca.crt
request -subj '/O=perflane/OU=cluster/CN=member' -keyout member.key -out member.csr
openssl x509 -req -in member.csr -CA ca.crt -CAkey ca.key -set_serial 2 -days 365 -sha256 \
  -extfile ssl.cnf -extensions member -out member.crt
cat member.crt member.key > member.pem
"#;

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
pub(super) async fn provide_credentials(run: &Run, servers: &[&Server]) -> Result<()> {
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
    let (member, authority) = make_certificates(run, servers).await?;
    // Clients find the files where the first server has them.
    wanted.push((run.client(), key_file, ca_file));
    for (host, key_file, ca_file) in wanted {
        host.write(&key_file, &member, 0o600).await?;
        host.write(&format!("{key_file}.generated"), &member, 0o600)
            .await?;
        if let Some(ca_file) = ca_file {
            host.write(&ca_file, &authority, 0o644).await?;
        }
    }
    Ok(())
}

async fn make_certificates(run: &Run, servers: &[&Server]) -> Result<(Vec<u8>, Vec<u8>)> {
    let hostnames = run
        .machines
        .all()
        .iter()
        .filter_map(|machine| machine.address.private_hostname.as_deref());
    let addresses = servers.iter().map(|server| server.address.as_str());
    let names = addresses.chain(hostnames).chain(["localhost", "127.0.0.1"]);
    let names: Vec<_> = names
        .map(|name| match name.parse::<std::net::IpAddr>() {
            Ok(_) => format!("IP:{name}"),
            Err(_) => format!("DNS:{name}"),
        })
        .collect();
    let scratch = tempfile::tempdir().or_infrastructure("cannot make a temporary directory")?;
    let command = Command::new(MAKE_CERTIFICATES)
        .env("DIRECTORY", scratch.path().to_string_lossy())
        .env("NAMES", names.join(","));
    let made = run
        .localhost
        .check(&command, Blame::Infrastructure, run.cancel())
        .await;
    made.map_err(|error| error.within("cannot make TLS certificates with openssl"))?;
    let read = |name| std::fs::read(scratch.path().join(name)).or_infrastructure(name);
    Ok((read("member.pem")?, read("ca.crt")?))
}
