//! TCP connections carried over SSH, in both directions.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::link::Link;
use crate::base::error::{Error, OrBlame, Result};
use crate::host::Tunnel;

pub(super) async fn forward(link: Arc<Link>, address: &str, port: u16) -> Result<Tunnel> {
    let doing = "cannot listen on 127.0.0.1";
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .or_infrastructure(doing)?;
    let near = listener.local_addr().or_infrastructure(doing)?;
    let address = address.to_owned();
    let serve = tokio::spawn(async move {
        let mut relays = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            while relays.try_join_next().is_some() {}
            let relay = relay(link.clone(), stream, address.clone(), port);
            relays.spawn(async { relay.await.inspect_err(|error| tracing::debug!("{error}")) });
        }
    });
    Ok(Tunnel::new(
        near.ip().to_string(),
        near.port(),
        AbortOnDropHandle::new(serve),
    ))
}

async fn relay(link: Arc<Link>, mut near: TcpStream, address: String, port: u16) -> Result<()> {
    let doing = format!("cannot reach {address}:{port} from {link}");
    near.set_nodelay(true).or_infrastructure(&doing)?;
    let connection = link.connection().await?;
    let open = connection
        .handle
        .channel_open_direct_tcpip(address, port.into(), "127.0.0.1", 0);
    let channel = connection.guard(open).await?.map_err(|cause| {
        if let russh::Error::ChannelOpenFailure(
            russh::ChannelOpenFailure::AdministrativelyProhibited,
        ) = cause
        {
            tracing::warn!("{doing}: its sshd needs `AllowTcpForwarding yes`");
        }
        cause
    });
    let mut far = channel.or_infrastructure(&doing)?.into_stream();
    let copy = tokio::io::copy_bidirectional(&mut near, &mut far);
    connection
        .guard(copy)
        .await?
        .map(drop)
        .or_infrastructure(doing)
}

pub(super) async fn reverse(
    link: &Link,
    address: &str,
    port: u16,
    to: SocketAddr,
) -> Result<Tunnel> {
    let connection = link.connection().await?;
    // The tunnel of the test before may still be closing.
    let deadline = Instant::now() + link.login.time_limit;
    let port = loop {
        match connection
            .guard(connection.handle.tcpip_forward(address, port.into()))
            .await?
        {
            Ok(chosen) if port == 0 => break chosen as u16,
            Ok(_) => break port,
            Err(russh::Error::RequestDenied) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Err(russh::Error::RequestDenied) => {
                return Err(Error::infrastructure(format!(
                    "cannot listen on {address}:{port} of {link}: \
                     the port is in use, or its sshd needs `AllowTcpForwarding yes`"
                )));
            }
            Err(_) => return Err(connection.lost()),
        }
    };
    connection.route(port, Some(to));
    let closed = CancellationToken::new();
    let tunnel = Tunnel::new(address, port, closed.clone().drop_guard());
    let address = address.to_owned();
    tokio::spawn(async move {
        closed.cancelled().await;
        connection.route(port, None);
        let cancel = connection.handle.cancel_tcpip_forward(address, port.into());
        let _ = connection.guard(cancel).await;
    });
    Ok(tunnel)
}
