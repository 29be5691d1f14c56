//! The tags by which a cluster is found again.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::api::Tags;

/// The fleet's namespace. Nothing without it is ever touched.
pub(crate) const FLEET: &str = "perflane:fleet";
pub(crate) const CLUSTER: &str = "perflane:cluster";
/// The identity of the store that knows the cluster's worker, if a worker has it.
pub(crate) const STORE: &str = "perflane:store";
/// The worker or the person.
pub(crate) const RUNNER: &str = "runner";
pub(crate) const EXPIRE_ON: &str = "expire-on";

/// In UTC, as DSI writes it.
const TIME: &str = "%Y-%m-%d %H:%M:%S";

pub(crate) fn expiry_after(lifetime: Duration) -> (String, String) {
    let at = Timestamp::now().checked_add(lifetime);
    let at = at.unwrap_or(Timestamp::MAX).strftime(TIME).to_string();
    (EXPIRE_ON.to_owned(), at)
}

/// None if someone has removed the tag or written something else there.
pub(crate) fn expiry(tags: &Tags) -> Option<Timestamp> {
    let at = DateTime::strptime(TIME, tags.get(EXPIRE_ON)?).ok()?;
    TimeZone::UTC.to_timestamp(at).ok()
}
