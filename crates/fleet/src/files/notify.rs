//! Whom a build calls back, and which hosts may be called.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;
use utoipa::ToSchema;

#[doc(hidden)]
pub use self::AllowedHost as Host;

const LONGEST_URL: usize = 2_000;

/// One receiver of a notification. Its URL and token are credentials: show only [`Target::host`].
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    #[serde(default)]
    pub kind: Channel,
    /// A `jenkins-description` without one goes to the Jenkins build that sent the webhook.
    pub url: Option<String>,
    /// Sent, as it is, in `Authorization`.
    pub token: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    /// A signed JSON body.
    #[default]
    Json,
    /// The same body, for a pipeline in `waitForWebhook`.
    JenkinsWebhook,
    /// A line of text as the description of a Jenkins build.
    JenkinsDescription,
}

impl Target {
    pub fn json(url: impl Into<String>) -> Self {
        Self {
            kind: Channel::Json,
            url: Some(url.into()),
            token: None,
        }
    }

    /// All of its URL that may be shown.
    pub fn host(&self) -> String {
        let url = self.url.as_deref().and_then(|url| Url::parse(url).ok());
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        match url.as_ref().and_then(Url::port) {
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        }
    }

    /// Its URL, if it is valid. The error never quotes it, as it may hold a secret.
    pub fn parse(&self) -> Result<Option<Url>, &'static str> {
        let is_header = |token: &String| token.bytes().all(|b| (b' '..=b'~').contains(&b));
        if !self.token.iter().all(is_header) {
            return Err("`token` must be one line of ASCII");
        }
        let describes = self.kind == Channel::JenkinsDescription;
        let Some(text) = &self.url else {
            return describes.then_some(None).ok_or("`url` is missing");
        };
        let url = Url::parse(text).ok().filter(|_| text.len() <= LONGEST_URL);
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("`url` must be an http or https URL of up to 2000 bytes")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("`url` must not hold a login; ops keep those in `notify.credentials`");
        }
        let last = url.path().trim_end_matches('/').rsplit('/').next();
        let numbered = last.is_some_and(|last| last.parse::<u64>().is_ok());
        // The dispatcher's Jenkins login is sent with this request, so only the URL of a build is
        // accepted.
        if describes && (!numbered || url.query().is_some() || url.fragment().is_some()) {
            return Err("`url` must be that of a Jenkins build, which ends in its number");
        }
        Ok(Some(url))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} to {}", self.kind, self.host())
    }
}

/// Reads a URL, a target, or a list of either.
pub fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Target>, D::Error> {
    deserializer.deserialize_any(OneOrMany)
}

struct OneOrMany;

impl<'de> Visitor<'de> for OneOrMany {
    type Value = Vec<Target>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a URL, a map with `kind` and `url`, or a list of these")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_str<E: de::Error>(self, url: &str) -> Result<Self::Value, E> {
        validated(Target::json(url))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        validated(Target::deserialize(MapAccessDeserializer::new(map))?)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        #[derive(Deserialize)]
        struct Item(#[serde(deserialize_with = "one_or_many")] Vec<Target>);
        let mut targets = Vec::new();
        while let Some(Item(more)) = items.next_element()? {
            targets.extend(more);
        }
        Ok(targets)
    }
}

fn validated<E: de::Error>(target: Target) -> Result<Vec<Target>, E> {
    target.parse().map_err(E::custom)?;
    Ok(vec![target])
}

/// `notify` in `lanes.yml`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifySettings {
    pub hosts: Vec<AllowedHost>,
    /// A file on each dispatcher's machine, so that no secret is in the store.
    pub credentials: Option<String>,
    /// Where people reach the dispatcher, for links.
    pub dispatcher_url: Option<Url>,
    /// Who is notified of every new regression.
    #[serde(deserialize_with = "one_or_many")]
    pub regressions: Vec<Target>,
}

impl NotifySettings {
    /// The URL of `target`, if it may be called.
    pub fn check(&self, target: &Target) -> Result<Option<Url>, String> {
        let url = target.parse().map_err(|rule| format!("notify: {rule}"))?;
        match url {
            Some(url) if !self.hosts.iter().any(|host| host.covers(&url)) => Err(format!(
                "{} may not be called: `notify.hosts` in the lanes file does not list it",
                target.host()
            )),
            url => Ok(url),
        }
    }
}

/// A name or an address. Without a port it stands for all of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AllowedHost {
    name: String,
    port: Option<u16>,
}

impl AllowedHost {
    fn covers(&self, url: &Url) -> bool {
        let port = url.port_or_known_default();
        url.host_str() == Some(self.name.as_str()) && self.port.is_none_or(|own| Some(own) == port)
    }
}

impl TryFrom<String> for AllowedHost {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        const RULE: &str = "write a host like ci.example.com or 10.0.0.7:8080";
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().map_err(|_| RULE)?)),
            None => (text.as_str(), None),
        };
        let host = url::Host::parse(name).ok().filter(|_| !name.contains('*'));
        let name = host.ok_or(RULE)?.to_string();
        Ok(Self { name, port })
    }
}

impl From<AllowedHost> for String {
    fn from(AllowedHost { name, port }: AllowedHost) -> Self {
        match port {
            Some(port) => format!("{name}:{port}"),
            None => name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_listed_host_may_be_called() {
        let hosts = serde_json::json!({"hosts": ["CI.example.com", "127.0.0.1:80", "[::1]"]});
        let settings: NotifySettings = serde_json::from_value(hosts).unwrap();
        for (url, allowed) in [
            ("https://ci.example.com:8443/x", true),
            ("http://127.0.0.1/x", true),
            ("http://[::1]:9/x", true),
            ("http://127.0.0.1:81/x", false),
            ("https://ci.example.com.example.net/", false),
            ("https://ci.example.com@example.net/", false),
            ("https://example.net\\@ci.example.com/", false),
            ("file://ci.example.com/x", false),
        ] {
            assert_eq!(settings.check(&Target::json(url)).is_ok(), allowed, "{url}");
        }
    }
}
