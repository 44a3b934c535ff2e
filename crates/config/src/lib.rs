//! The daemon's settings: the configuration file, checked and joined with what the machine has.

mod document;
mod ignored_keys;
mod inventory;
mod mistakes;
mod names;
mod privacy;
mod sections;
mod settings;
mod source;
mod user_directory;
mod values;

pub use self::inventory::Inventory;
pub use self::names::{UnknownName, UserSet};
pub use self::privacy::Privacy;
pub use self::sections::apps::PortSettings;
pub use self::sections::cluster::{ClusterSettings, EngineName};
pub use self::sections::guard::{EvictWhen, GuardSettings};
pub use self::sections::health::HealthSettings;
pub use self::sections::history::Retention;
pub use self::sections::notices::{
    MailLogin, MailOauth, MailSecurity, MailSettings, NoticeSettings, Webhook, WebhookFormat,
};
pub use self::sections::people::{
    LAST_UID, PeopleSettings, UserClaim, UserSource, UserTemplate, is_opkssh_word,
};
pub use self::sections::portal::{OidcSettings, PortalSettings, tls_provider};
pub use self::sections::prices::{PriceHistory, Prices};
pub use self::settings::{PendingSetting, Settings};
pub use self::source::{ConfigSource, SYSTEM_FILE};
pub use self::user_directory::UserDirectory;
