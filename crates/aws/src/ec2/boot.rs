//! Waits for a launched instance to run, and to tell its host key.

use perflane_dsi::{Error, Result};

use super::keys;
use super::spec::Side;
use crate::api::{Ec2, Instance};
use crate::fault::{Fault, Patience};

/// Gives the private address, and the one to connect to.
pub(crate) async fn addresses(
    ec2: &dyn Ec2,
    id: &str,
    side: Side,
    patience: Patience<'_>,
) -> Result<(String, String)> {
    let mut pauses = patience.pauses();
    loop {
        let found = patience
            .retry(Fault::is_not_found, || ec2.instance(id))
            .await?;
        if let Some(Instance {
            state,
            state_reason,
            private_ip,
            public_ip,
        }) = found
        {
            let outer = match side {
                Side::Public => public_ip,
                Side::Private => private_ip.clone(),
            };
            match (state.as_str(), private_ip.zip(outer)) {
                ("running", Some(addresses)) => return Ok(addresses),
                ("running" | "pending", _) => {}
                _ => {
                    let reason = state_reason.unwrap_or_else(|| "EC2 gives no reason".into());
                    return Err(Error::infrastructure(format!("{id} is {state}: {reason}")));
                }
            }
        }
        if !pauses.next().await {
            return Err(Error::infrastructure(format!(
                "{id} was not running with an address after {:.0?}",
                patience.limit
            )));
        }
    }
}

/// The console is read through the signed API, so no one on the network can forge the key.
pub(crate) async fn host_key(ec2: &dyn Ec2, id: &str, patience: Patience<'_>) -> Result<String> {
    let (mut pauses, mut latest) = (patience.pauses(), true);
    loop {
        let console = patience.retry(Fault::is_not_found, move || ec2.console(id, latest));
        match console.await {
            // Older types have only a copy of their console, which comes minutes later.
            Err(fault) if latest && fault.code == "UnsupportedOperation" => latest = false,
            console => {
                if let Some(key) = keys::host_key(&console?) {
                    return Ok(key);
                }
            }
        }
        if !pauses.next().await {
            return Err(Error::infrastructure(format!(
                "{id} printed no SSH host key on its console in {:.0?}; \
                 for an image without cloud-init, set ec2.host_keys to known_hosts",
                patience.limit
            )));
        }
    }
}
