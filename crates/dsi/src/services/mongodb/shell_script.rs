//! `exec_mongo_shell`: a script for whichever of `mongo` and `mongosh` the host has.

use perflane_formats::yaml::Node;
use serde::Deserialize;

use super::admin::Login;
use crate::base::error::Result;
use crate::host::{Command, Host, quote};
use crate::runtime::cluster_hosts::is_loopback;
use crate::runtime::task_run::TaskRun;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MongoShell {
    script: String,
    connection_string: Option<String>,
}

/// Writes the script to the host, and returns the command that runs and removes it.
pub(super) async fn prepare(run: &TaskRun, host: &dyn Host, node: &Node) -> Result<Command> {
    let request: MongoShell = node.to()?;
    // Where hosts share a machine, a server listens only on its host's own address.
    let own = Some(run.address_of(host)).filter(|address| is_loopback(address));
    let default = format!("{}:27017", own.unwrap_or("localhost"));
    let address = request
        .connection_string
        .as_ref()
        .filter(|address| !address.is_empty())
        .unwrap_or(&default);
    let url = if address.contains("://") {
        address.clone()
    } else {
        format!("mongodb://{address}")
    };
    let login =
        login_arguments(&url, Login::read(run)?.as_ref()).map_err(|cause| node.error(cause))?;

    let net = run
        .config
        .find("mongodb_setup.meta.net")?
        .unwrap_or_default();
    let option = |name: &str| {
        ["tls", "ssl"]
            .iter()
            .find_map(|section| net.at(&format!("{section}.{name}"))?.text())
    };
    let mut tls = String::new();
    if option("mode").is_some_and(|mode| mode != "disabled") {
        tls = "--$tls --${tls}AllowInvalidHostnames".to_owned();
        if let Some(authority) = option("CAFile") {
            tls += &format!(" --${{tls}}CAFile {}", quote(&authority));
        }
    }

    let file = format!(".perflane/script-{}.js", rand::random::<u32>());
    host.write(&file, request.script.as_bytes(), 0o600).await?;
    let script = format!(
        r#"trap 'rm -f {file}' EXIT
if shell=$(command -v mongo); then tls=ssl
elif shell=$(command -v mongosh); then tls=tls
else echo 'exec_mongo_shell needs mongo or mongosh on PATH; mongodb_command needs neither'; exit 127
fi
"$shell" --quiet {login} {tls} {url} {file}"#,
        url = quote(&url)
    );
    Ok(run.command_on(host, script))
}

fn login_arguments(url: &str, configured: Option<&Login>) -> Result<String, &'static str> {
    let authority = url
        .split("://")
        .nth(1)
        .and_then(|rest| rest.split(['/', '?']).next());
    let in_url = authority
        .and_then(|authority| authority.rsplit_once('@'))
        .map(|(login, _)| login);
    let decoded = |text: &str| -> String {
        let plain = text
            .replace('+', "%2B")
            .replace('&', "%26")
            .replace('=', "%3D");
        url::form_urlencoded::parse(plain.as_bytes())
            .map(|(name, _)| name)
            .collect()
    };
    match (in_url.map(|login| login.split_once(':')), configured) {
        (Some(None | Some(("", _) | (_, ""))), _) => {
            Err("`connection_string` must have both a user and a password, or neither")
        }
        (Some(Some((user, password))), Some(login))
            if decoded(user) != login.username || decoded(password) != login.password =>
        {
            Err("the login in `connection_string` differs from mongodb_setup.authentication")
        }
        (None, Some(login)) => Ok(format!(
            "-u {} -p {} --authenticationDatabase admin",
            quote(&login.username),
            quote(&login.password)
        )),
        _ => Ok(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_configured_login_is_added_once_and_never_contradicted() {
        let login = Login {
            username: "ann".into(),
            password: "p@ss".into(),
        };
        let arguments = |url| login_arguments(url, Some(&login));
        assert_eq!(
            arguments("mongodb://a:1").unwrap(),
            "-u 'ann' -p 'p@ss' --authenticationDatabase admin"
        );
        assert_eq!(arguments("mongodb://ann:p%40ss@a:1/admin").unwrap(), "");
        assert!(arguments("mongodb://ann:other@a:1").is_err());
        assert!(arguments("mongodb://ann@a:1").is_err());
        assert_eq!(login_arguments("mongodb://a:1", None).unwrap(), "");
    }
}
