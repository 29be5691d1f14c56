//! The routes that look into a build's archives.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use perflane_fleet::artifacts::ArtifactPath;
use perflane_scheduler::BuildId;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::io::{ReaderStream, StreamReader, SyncIoBridge};
use tokio_util::sync::CancellationToken;

use super::builds::is_artifact_name;
use crate::archive::{self, ArchiveEntryKind, ArchiveListing};
use crate::dispatcher::Dispatcher;
use crate::error::Error;

/// Each reader has a thread. Further requests wait.
static READERS: Semaphore = Semaphore::const_new(8);
const BUFFER_BYTES: usize = 256 << 10;
/// Shorter than a page waits for an answer.
const LIST_WITHIN: Duration = Duration::from_secs(45);

/// Starts `read` on a thread. Its input ends early if the future that this gives is dropped.
async fn read_archive<T: Send + 'static>(
    dispatcher: &Dispatcher,
    (id, name): (&BuildId, &str),
    read: impl FnOnce(&mut dyn Read) -> T + Send + 'static,
) -> Result<impl Future<Output = T> + Send + 'static, Error> {
    let build = dispatcher.build(id).await?;
    if build.artifacts_expired {
        let cause = format!("retention has removed the archives of build {id}");
        return Err(Error::Conflict(cause));
    }
    if !is_artifact_name(name) || !name.ends_with(".tar.gz") {
        return Err(Error::not_found("archive", name));
    }
    let place = READERS.acquire().await.expect("it is never closed");
    let path = ArtifactPath::of_build(&build.id).join(name);
    let content = match dispatcher.artifacts.read(&path).await {
        Err(error) if error.is_not_found() => return Err(Error::not_found("archive", name)),
        found => found?,
    };
    let abandoned = CancellationToken::new();
    let content = Box::pin(content.take_until(abandoned.clone().cancelled_owned()));
    let mut packed = SyncIoBridge::new(StreamReader::new(content));
    let reading = tokio::task::spawn_blocking(move || {
        let _place = place;
        read(&mut packed)
    });
    let guard = abandoned.drop_guard();
    Ok(async move {
        let _guard = guard;
        reading.await.expect("reading an archive does not panic")
    })
}

/// List the files of an archive
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/archives/{name}",
    operation_id = "list_archive",
    params(("id" = String, Path, description = "The build"), ("name" = String, Path)),
    responses((status = 200, description = "Its entries, in their order", body = ArchiveListing)),
)]
pub(super) async fn list(
    State(dispatcher): State<Dispatcher>,
    Path((id, name)): Path<(BuildId, String)>,
) -> Result<Response, Error> {
    let deadline = Instant::now() + LIST_WITHIN;
    let listing = read_archive(&dispatcher, (&id, &name), move |packed| {
        archive::list(packed, deadline)
    });
    let listing = listing.await?.await;
    // The page of each folder needs the list, and making it reads the whole archive.
    let caching = match listing.incomplete {
        None => "private, max-age=600",
        Some(_) => "no-store",
    };
    Ok(([(header::CACHE_CONTROL, caching)], Json(listing)).into_response())
}

/// Download one file of an archive
#[utoipa::path(
    get,
    path = "/api/v1/builds/{id}/archives/{name}/entries/{number}",
    operation_id = "download_archived_file",
    params(
        ("id" = String, Path, description = "The build"),
        ("name" = String, Path),
        ("number" = u32, Path, description = "The entry's `number`"),
    ),
    responses((status = 200, description = "The file", content(("application/octet-stream")))),
)]
pub(super) async fn file(
    State(dispatcher): State<Dispatcher>,
    Path((id, name, number)): Path<(BuildId, String, u32)>,
) -> Result<Response, Error> {
    let (content, writer) = tokio::io::duplex(BUFFER_BYTES);
    let (tell, told) = oneshot::channel();
    let (writer, mut tell) = (SyncIoBridge::new(writer), Some(tell));
    let found = move |entry| drop(tell.take().map(|tell| tell.send(entry)));
    let copying = read_archive(&dispatcher, (&id, &name), move |packed| {
        archive::copy(packed, number as usize, found, writer)
    });
    let copied = copying.await?;
    let Ok(entry) = told.await else {
        return Err(match copied.await {
            Ok(()) => Error::not_found("entry", number),
            Err(cause) => Error::Conflict(archive::unreadable(&cause)),
        });
    };
    if entry.kind != ArchiveEntryKind::File {
        let cause = format!("`{}` is not a file, and links are not followed", entry.path);
        return Err(Error::Conflict(cause));
    }
    let failure = stream::once(copied).filter_map(async |copied| copied.err().map(io::Result::Err));
    let content = ReaderStream::with_capacity(content, BUFFER_BYTES).chain(failure);
    let name = entry.path.rsplit('/').next().unwrap_or_default();
    let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
    let disposition = format!("attachment; filename*=UTF-8''{name}");
    // Whatever the file holds, a browser only saves it.
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_LENGTH, &entry.bytes.to_string()),
        (header::CONTENT_DISPOSITION, &disposition),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox"),
    ];
    Ok((headers, Body::from_stream(content)).into_response())
}
