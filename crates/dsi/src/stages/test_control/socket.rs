//! dsisocket: a port on which a running test may ask for hook entries.

use std::io;

use perflane_formats::yaml::{self, RepeatedKeys};
use serde::de::IgnoredAny;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::base::error::{Error, OrBlame, Result};
use crate::host::{Host, Tunnel};
use crate::runtime::hooks;
use crate::runtime::task_run::TaskRun;

const NAME: &str = "dsisocket";
const MAX_REQUEST_BYTES: usize = 1 << 20;

pub(super) struct Socket {
    listener: TcpListener,
    tunnel: Tunnel,
}

impl Socket {
    /// Opens the port on `host`, if the task asks for it.
    pub(super) async fn open(run: &TaskRun, host: &dyn Host) -> Result<Option<Self>> {
        let config = &run.config;
        if !config.flag("test_control.dsisocket.enabled")? {
            return Ok(None);
        }
        let address: String = config.read("test_control.dsisocket.bind_addr")?;
        let port = config.read("test_control.dsisocket.port")?;
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .or_infrastructure(NAME)?;
        let near = listener.local_addr().or_infrastructure(NAME)?;
        let tunnel = run.cancellable(host.reverse(&address, port, near)).await?;
        Ok(Some(Self { listener, tunnel }))
    }

    pub(super) fn variable(&self) -> (String, String) {
        (
            "PERFLANE_DSISOCKET".to_owned(),
            format!("{}:{}", self.tunnel.address, self.tunnel.port),
        )
    }

    /// Serves one connection at a time until the test is `over`. A running request is finished.
    pub(super) async fn serve(&self, run: &TaskRun, over: &CancellationToken) {
        while let Some(Ok((stream, _))) = over.run_until_cancelled(self.listener.accept()).await {
            if let Err(error) = converse(run, stream, over).await {
                tracing::debug!("a {NAME} connection broke: {error}");
            }
        }
    }
}

async fn converse(
    run: &TaskRun,
    mut stream: TcpStream,
    over: &CancellationToken,
) -> io::Result<()> {
    let mut pending = Vec::new();
    let mut closed = false;
    loop {
        let mut values = serde_json::Deserializer::from_slice(&pending).into_iter::<IgnoredAny>();
        let (next, length) = (values.next(), values.byte_offset());
        let incomplete = next
            .as_ref()
            .is_none_or(|value| value.as_ref().is_err_and(serde_json::Error::is_eof));
        if incomplete && !closed && pending.len() <= MAX_REQUEST_BYTES {
            let Some(count) = over
                .run_until_cancelled(stream.read_buf(&mut pending))
                .await
            else {
                return Ok(());
            };
            closed = count? == 0;
            continue;
        }
        let (code, status, message) = match next {
            None => return Ok(()),
            Some(Err(error)) => {
                pending.clear();
                (1, "JSON_ERROR", error.to_string())
            }
            Some(Ok(_)) => {
                let request: Vec<u8> = pending.drain(..length).collect();
                match perform(run, &request).await {
                    Ok(()) => (0, "OK", "done".to_owned()),
                    Err(error) => (2, "EXECUTION_ERROR", run.redact(&error.to_string())),
                }
            }
        };
        let reply = serde_json::json!({"status_code": code, "status": status, "message": message});
        stream.write_all(format!("{reply}\n").as_bytes()).await?;
    }
}

async fn perform(run: &TaskRun, json: &[u8]) -> Result<(), Error> {
    // Read as YAML, which keeps the order of commands. In valid JSON a tab is only ever spacing.
    let text = String::from_utf8_lossy(json).replace('\t', " ");
    let request = yaml::parse(text.trim(), "the request", RepeatedKeys::LastWins)?;
    hooks::run_request(run, &request, NAME).await
}
