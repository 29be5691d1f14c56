//! EC2's instance metadata service: which instance this is, and whether it is being taken away.

use std::time::Duration;

use perflane_fleet::Backoff;
use reqwest::{Client, StatusCode, Url};
use serde::Deserialize;

/// The variables that the AWS SDKs go by.
const ADDRESS: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
const DISABLED: &str = "AWS_EC2_METADATA_DISABLED";
const USUAL_ADDRESS: &str = "http://169.254.169.254";

const POLL_EVERY: Duration = Duration::from_secs(2);
const ANSWERS_WITHIN: Duration = Duration::from_secs(5);
const TOKEN_SECONDS: &str = "21600";
const TRIES: u32 = 5;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MetadataError {
    #[error("--on-ec2 needs the metadata service, which {DISABLED} forbids")]
    Disabled,
    #[error("{ADDRESS} is not an http address: {0}")]
    BadAddress(String),
    #[error("cannot ask EC2's metadata service: {0}")]
    Request(#[from] reqwest::Error),
    #[error("the metadata service knows no instance id")]
    NoId,
}

pub struct Metadata {
    client: Client,
    address: String,
    token: Option<String>,
}

#[derive(Deserialize)]
struct Notice {
    action: String,
    time: String,
}

impl Metadata {
    /// Asks nothing yet. An address that is given is used even if the usual one is forbidden.
    pub fn from_env() -> Result<Self, MetadataError> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let disabled = variable(DISABLED).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let address = match variable(ADDRESS) {
            Some(address) => address,
            None if disabled => return Err(MetadataError::Disabled),
            None => USUAL_ADDRESS.to_owned(),
        };
        if !Url::parse(&address).is_ok_and(|url| url.scheme().starts_with("http")) {
            return Err(MetadataError::BadAddress(address));
        }
        Ok(Self {
            client: Client::builder()
                .no_proxy()
                .timeout(ANSWERS_WITHIN)
                .build()?,
            address: address.trim_end_matches('/').to_owned(),
            token: None,
        })
    }

    pub async fn instance_id(&mut self) -> Result<String, MetadataError> {
        let mut backoff = Backoff::default();
        for _ in 1..TRIES {
            if let Ok(id) = self.get("instance-id").await {
                return id.ok_or(MetadataError::NoId);
            }
            backoff.pause().await;
        }
        self.get("instance-id").await?.ok_or(MetadataError::NoId)
    }

    /// Returns, with its words, once EC2 has given notice.
    pub async fn spot_notice(&mut self) -> String {
        loop {
            match self.get("spot/instance-action").await {
                Ok(Some(text)) => match serde_json::from_str(&text) {
                    Ok(Notice { action, time }) => {
                        return format!("EC2 will {action} this instance at {time}");
                    }
                    Err(cause) => tracing::debug!("that is no spot notice: {cause}"),
                },
                Ok(None) => {}
                Err(error) => tracing::debug!("cannot look for a spot notice: {error}"),
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }

    /// After any failure, such as that of a token that has expired, the next call gets a new one.
    async fn get(&mut self, path: &str) -> reqwest::Result<Option<String>> {
        let token = match self.token.take() {
            Some(token) => token,
            None => self.new_token().await?,
        };
        let request = self
            .client
            .get(format!("{}/latest/meta-data/{path}", self.address));
        let response = request
            .header("X-aws-ec2-metadata-token", &token)
            .send()
            .await?;
        let text = match response.status() {
            StatusCode::NOT_FOUND => None,
            _ => Some(response.error_for_status()?.text().await?.trim().to_owned()),
        };
        self.token = Some(token);
        Ok(text)
    }

    async fn new_token(&self) -> reqwest::Result<String> {
        let request = self
            .client
            .put(format!("{}/latest/api/token", self.address));
        let request = request.header("X-aws-ec2-metadata-token-ttl-seconds", TOKEN_SECONDS);
        request.send().await?.error_for_status()?.text().await
    }
}
