//! The state that intake, the views, trends and webhooks share. Each adds its own methods.

use perflane_dsi::library::Library;
use perflane_fleet::Fleet;
use perflane_fleet::artifacts::Artifacts;

use crate::secrets::WebhookSecrets;
use crate::spans::SpanCache;

/// What every dispatcher can do, leader or not: take builds in and answer for them.
#[derive(Clone)]
pub struct Dispatcher {
    pub(crate) fleet: Fleet,
    pub(crate) artifacts: Artifacts,
    pub(crate) library: Library,
    pub(crate) webhook_secrets: WebhookSecrets,
    pub(crate) spans: SpanCache,
}

impl Dispatcher {
    pub fn new(fleet: Fleet, artifacts: Artifacts, library: Library) -> Self {
        Self {
            fleet,
            artifacts,
            library,
            webhook_secrets: WebhookSecrets::default(),
            spans: Default::default(),
        }
    }

    pub fn with_webhook_secrets(mut self, secrets: WebhookSecrets) -> Self {
        self.webhook_secrets = secrets;
        self
    }

    #[doc(hidden)]
    pub fn with_hook_secrets(self, secrets: WebhookSecrets) -> Self {
        self.with_webhook_secrets(secrets)
    }

    pub fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    pub fn artifacts(&self) -> &Artifacts {
        &self.artifacts
    }
}
