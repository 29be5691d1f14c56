//! Wires AWS to workers and to the leader, as far as this binary was built for it.

use std::sync::Arc;

use perflane_aws::{Cloud, Metadata};
use perflane_dispatcher::Reaper;
use perflane_dsi::Provider;
use perflane_fleet::Fleet;
use perflane_fleet::lanes::{self, Scaling};
use perflane_worker::Signals;

use crate::failure::Failure;

/// `fleet` is None for stages that are run by hand.
pub(crate) fn provider(namespace: &str, fleet: Option<&Fleet>) -> Option<Arc<dyn Provider>> {
    Some(Cloud::new(namespace, fleet.cloned()).ok()?.provider())
}

pub(crate) fn patrol(namespace: &str, fleet: &Fleet) -> Option<Reaper> {
    let cloud = Cloud::new(namespace, Some(fleet.clone())).ok()?;
    Some(Arc::new(move || Box::pin(cloud.clone().patrol())))
}

pub(crate) fn check_scaling(scaling: &Scaling) -> Result<(), Failure> {
    match scaling.provider {
        lanes::ScalingKind::Asg => perflane_aws::available()
            .map_err(|missing| Failure::bad_input(format!("`scaling.provider: asg`: {missing}"))),
        _ => Ok(()),
    }
}

/// Gives the id of this EC2 instance, and aborts the worker when a spot notice comes.
pub(crate) async fn watch_instance(signals: Signals) -> Result<String, Failure> {
    let mut metadata = Metadata::from_env().map_err(Failure::bad_input)?;
    let id = metadata.instance_id().await;
    let id = id.map_err(Failure::infrastructure)?;
    tokio::spawn(async move {
        let notice = metadata.spot_notice().await;
        tracing::warn!("spot notice: {notice}; handing work back");
        signals.abort();
    });
    Ok(id)
}
