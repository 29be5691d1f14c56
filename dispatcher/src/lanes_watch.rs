//! Keeps the lanes in force in step with their file.

use std::path::{Path, PathBuf};
use std::time::Duration;

use perflane_fleet::lanes::LanesInForce;
use perflane_fleet::{Fleet, retry_store};
use perflane_formats::{Error, text};

/// Polling sees every way of saving: in place, by rename, or by swapping a link.
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub fn read_lanes(path: &Path) -> Result<LanesInForce, Error> {
    LanesInForce::parse(text::read(path)?, path.display().to_string())
}

/// Applies the file at `path` whenever it differs from what it was, starting from `source`.
pub async fn watch_lanes(fleet: Fleet, path: PathBuf, source: String) {
    let mut handled = Ok(source);
    let mut previous = handled.clone();
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let found = text::read(&path);
        // A half-written file can be valid, so the content must first stand still.
        if found == previous && found != handled {
            handled = found.clone();
            let file = path.display().to_string();
            match found.clone().and_then(|s| LanesInForce::parse(s, file)) {
                Ok(lanes) => match retry_store(|| fleet.apply_lanes(lanes.clone())).await {
                    Ok(()) => tracing::info!("reloaded {}", path.display()),
                    Err(error) => tracing::error!("cannot apply {}: {error}", path.display()),
                },
                Err(error) => tracing::error!("{error}; the lanes in force stay as they are"),
            }
        }
        previous = found;
    }
}
