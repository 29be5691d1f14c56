//! Who submits a build.

use perflane_scheduler::LaneName;

use crate::error::Error;

/// The default is someone who needs no token, and may use every lane.
#[derive(Clone, Debug, Default)]
pub(crate) struct Submitter {
    /// The name of its API token.
    pub(crate) name: Option<String>,
    pub(crate) lanes: Option<Vec<LaneName>>,
}

impl Submitter {
    pub(crate) fn may_use(&self, lane: &LaneName) -> Result<(), Error> {
        let Some(lanes) = self.lanes.as_ref().filter(|lanes| !lanes.contains(lane)) else {
            return Ok(());
        };
        let lanes: Vec<_> = lanes.iter().map(LaneName::as_str).collect();
        let lanes = lanes.join(", ");
        let cause = format!("this token may not use lane `{lane}`, only {lanes}");
        Err(Error::Forbidden(cause))
    }

    /// Prefixes an idempotency key with the token's name, so that it cannot match another
    /// submitter's build. The separator is a newline, which no header can hold.
    pub(crate) fn own_key(&self, key: &str) -> String {
        match &self.name {
            Some(name) => format!("token\n{name}\n{key}"),
            None => key.to_owned(),
        }
    }
}
