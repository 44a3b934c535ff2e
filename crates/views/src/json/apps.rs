//! Apps, which are jobs that serve a web page, and their links.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Job;

/// A user's apps, and the apps that the user can start.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AppList {
    /// The jobs of the user's waiting and running apps.
    pub yours: Vec<Job>,
    /// The apps that can be started.
    pub available: Vec<AvailableApp>,
    /// The apps that the user has shared, and the apps that other people have shared with the user.
    pub shares: Vec<AppShare>,
}

/// An app that its owner has shared with a colleague.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AppShare {
    /// The id of the app's job.
    pub job: u32,
    /// The app's name.
    pub app: String,
    /// The user name of the app's owner.
    pub owner: String,
    /// The user name of the colleague who may open the app.
    pub user: String,
}

impl From<protocol::app::AppShare> for AppShare {
    fn from(share: protocol::app::AppShare) -> Self {
        Self { job: share.job.0, app: share.app, owner: share.owner.name, user: share.colleague.name }
    }
}

/// An app that can be started.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AvailableApp {
    /// The name to give to `rota app start`.
    pub name: String,
    /// A one-line description of the app.
    pub description: String,
}

/// The link that opens a running app.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AppLink {
    /// The id of the app's job.
    pub job: u32,
    /// The app's name.
    pub app: String,
    /// The URL to open, which contains the app's token.
    pub url: String,
    /// The host name in the URL.
    pub host: String,
    /// The port in the URL.
    pub port: u16,
}

impl AppLink {
    /// Returns the link that reaches the same app through a tunnel at `port` of this machine.
    pub fn through(self, port: u16) -> Self {
        let direct = format!("//{}:{}/", self.host, self.port);
        let url = self.url.replacen(&direct, &format!("//127.0.0.1:{port}/"), 1);
        Self { url, host: "127.0.0.1".into(), port, ..self }
    }
}

/// The link that opens an app through the portal, when the app is ready.
#[derive(Serialize, JsonSchema)]
pub struct PortalAppLink {
    /// The URL to open. It is null if the app has ended, or is not ready yet.
    pub url: Option<String>,
    /// This is true if the app has ended, so that asking again will not help.
    pub ended: bool,
}
