//! The traits of `api` on the AWS SDK. Nothing is decided here.

mod auto_scaling;
mod ec2;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use tokio::sync::OnceCell;

use crate::api::{Account, AutoScaling, Ec2};
use crate::fault::{Fault, NO_ANSWER};

const CONNECTS_WITHIN: Duration = Duration::from_secs(10);
const ANSWERS_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Sdk {
    config: OnceCell<SdkConfig>,
    auto_scaling: OnceCell<Arc<dyn AutoScaling>>,
}

impl Sdk {
    /// Callers know which calls may be repeated, so the SDK repeats none.
    async fn config(&self) -> &SdkConfig {
        let load = || {
            let timeouts = TimeoutConfig::builder()
                .connect_timeout(CONNECTS_WITHIN)
                .operation_timeout(ANSWERS_WITHIN);
            let loader = aws_config::from_env().retry_config(RetryConfig::disabled());
            loader.timeout_config(timeouts.build()).load()
        };
        self.config.get_or_init(load).await
    }
}

#[async_trait]
impl Account for Sdk {
    async fn home_region(&self) -> Option<String> {
        self.config().await.region().map(ToString::to_string)
    }

    async fn ec2(&self, region: &str) -> Arc<dyn Ec2> {
        let config = aws_sdk_ec2::config::Builder::from(self.config().await);
        let config = config.region(Region::new(region.to_owned()));
        Arc::new(aws_sdk_ec2::Client::from_conf(config.build()))
    }

    async fn auto_scaling(&self) -> Arc<dyn AutoScaling> {
        let connect = || async {
            let client = aws_sdk_autoscaling::Client::new(self.config().await);
            Arc::new(client) as Arc<dyn AutoScaling>
        };
        Arc::clone(self.auto_scaling.get_or_init(connect).await)
    }
}

/// Sends a request. `$action` is its name in IAM, and a test holds the roles of the CloudFormation
/// template to these names.
macro_rules! send {
    ($action:literal, $request:expr) => {
        Box::pin($request.send())
            .await
            .map_err(|error| $crate::sdk::fault($action, &error))
    };
}
use send;

fn fault<E>(action: &'static str, error: &SdkError<E>) -> Fault
where
    E: Error + ProvideErrorMetadata + 'static,
{
    let unanswered = match error {
        SdkError::TimeoutError(_) | SdkError::ResponseError(_) => true,
        SdkError::DispatchFailure(failure) => failure.is_io() || failure.is_timeout(),
        SdkError::ServiceError(refusal) => refusal.raw().status().is_server_error(),
        _ => false,
    };
    let causes = std::iter::successors(error.source(), |cause| Error::source(*cause));
    let causes = causes
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ");
    let mut fault = Fault {
        action,
        code: error.code().unwrap_or("NotSent").to_owned(),
        message: error.message().map_or(causes, str::to_owned),
    };
    // Throttling and a lack of capacity come as server errors too.
    if unanswered && !fault.is_passing() && !fault.lacks_capacity() {
        fault.code = NO_ANSWER.to_owned();
    }
    fault
}
