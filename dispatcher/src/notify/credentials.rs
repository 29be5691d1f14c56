//! The file of secrets for notifications. It is read for every try, so it can change at any time.

use std::path::Path;

use perflane_formats::Error;
use perflane_formats::yaml::Node;
use url::Url;

use crate::secrets::read_secret_file;

const KEYS: [&str; 3] = ["secret", "user", "api_token"];

#[derive(Default)]
pub(super) struct Credentials {
    pub(super) secret: Option<String>,
    pub(super) login: Option<(String, String)>,
}

impl Credentials {
    /// They belong to one scheme, host and port, so no build can have them sent elsewhere.
    pub(super) fn for_url(file: Option<&str>, url: &Url) -> Result<Self, Error> {
        let mut found = Self::default();
        let Some(file) = file else {
            return Ok(found);
        };
        let root = read_secret_file(Path::new(file))?;
        if root.as_map().is_none() && !root.is_null() {
            return Err(root.error("the file must map servers to their credentials"));
        }
        for (server, entry) in root.entries() {
            let origin = Url::parse(server).map(|server| server.origin()).ok();
            let origin = origin.filter(url::Origin::is_tuple);
            let rule = "write a server like https://ci.example.com";
            if origin.ok_or_else(|| entry.error(rule))? == url.origin() {
                found = Self::read(entry)?;
            }
        }
        Ok(found)
    }

    fn read(entry: &Node) -> Result<Self, Error> {
        let text = |key| entry.get(key).and_then(Node::text);
        let (secret, login) = (text("secret"), text("user").zip(text("api_token")));
        let known = entry.entries().all(|(key, _)| KEYS.contains(&key));
        if !known || (secret.is_none() && login.is_none()) {
            return Err(entry.error("give `secret`, or `user` and `api_token`, or all three"));
        }
        Ok(Self { secret, login })
    }
}
