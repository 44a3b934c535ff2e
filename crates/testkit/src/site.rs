//! A whole site in a temporary folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use access::Caller;
use bookings::{BookingService, Calendar};
use config::{ConfigSource, Inventory, Settings};
use context::{Context, ManualClock, SettingsManager};
use engine::Engines;
use model::{Backend, Time, UnixUser, UserRecord};
use protocol::socket::Peer;
use store::{History, Store};
use tempfile::TempDir;

use crate::fake_engine::FakeEngine;
use crate::fake_users::FakeUsers;

/// The lines that every test's configuration begins with.
const COMMON_SETTINGS: &str = "name = \"lab\"\ntime_zone = \"UTC\"\n";
/// The machine that every test's configuration ends with. It also has the four simulated GPUs.
const MACHINE: &str = "\n[node]\nname = \"node1\"\ncpus = 64\nmemory = \"1G\"\n";

/// A site with one machine and four simulated GPUs, whose engines are fakes and whose clock is moved by hand.
pub struct TestSite {
    pub users: Arc<FakeUsers>,
    pub clock: Arc<ManualClock>,
    pub context: Arc<Context>,
    pub settings_manager: Arc<SettingsManager>,
    pub calendar: Arc<Calendar>,
    pub bookings: Arc<BookingService>,
    pub engines: Engines,
    /// The fake behind `engines.queue`.
    pub queue: Arc<FakeEngine>,
    folder: TempDir,
}

impl TestSite {
    /// The time at which the clock starts: Monday 2030-01-07, 08:00 UTC.
    pub const START: Time = Time(1_894_003_200_000);

    /// Makes a site from the text of a configuration file. The text must not have a `[node]` table.
    pub fn new(configuration: &str) -> Self {
        Self::with_inventory(configuration, Inventory::default())
    }

    /// Makes a site that also has the other machines, or the Slurm cluster, that `inventory` describes.
    pub fn with_inventory(configuration: &str, inventory: Inventory) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("rota.toml");
        std::fs::write(&file, [COMMON_SETTINGS, configuration, MACHINE].concat()).unwrap();
        let users = Arc::new(FakeUsers::default());
        let configured = Settings::load_simulated(&file, inventory, users.clone()).unwrap();
        let store = Store::create(&store_path(folder.path())).unwrap();
        let settings = context::settings::with_overrides(&configured, &store, Self::START).unwrap();

        let clock = Arc::new(ManualClock::new(Self::START));
        let context = Arc::new(Context::new(settings, store, clock.clone()));
        let source = ConfigSource {
            file: Some(file),
            simulated_gpus: linux::gpus::simulated(0),
            ..ConfigSource::default()
        };
        let settings_manager = Arc::new(SettingsManager::new(source, configured, context.clone()));
        let calendar = Arc::new(
            Calendar::load(context.clone(), Store::open(&store_path(folder.path())).unwrap()).unwrap(),
        );
        let queue = Arc::new(FakeEngine::new(context.clone(), Backend::Local));
        let direct = Arc::new(FakeEngine::new(context.clone(), Backend::Direct));
        let node_queues = Arc::new(FakeEngine::new(context.clone(), Backend::Node));
        let engines = Engines { queue: queue.clone(), direct, node_queues };
        let bookings = Arc::new(BookingService::new(context.clone(), calendar.clone(), engines.clone()));
        Self { users, clock, context, settings_manager, calendar, bookings, engines, queue, folder }
    }

    /// Returns the user with this name, who must be in [`FakeUsers`].
    pub fn person(&self, name: &str) -> UnixUser {
        self.users.user(name)
    }

    /// Returns the user as the daemon would see them on its socket at this moment. Root is always an
    /// administrator, and `admin` is one if the configuration says `administrators = ["admin"]`.
    pub fn caller(&self, name: &str) -> Caller {
        let UnixUser { uid, gid, .. } = self.person(name);
        Caller::new(Peer { uid, gid, pid: 0 }, &self.context.settings(), self.context.now())
    }

    /// Stores a user's record in the user registry, in place of any that they have, and puts it in force. The
    /// record's id, user name and uid are filled in.
    pub fn add_record(&self, name: &str, record: UserRecord) {
        let uid = self.person(name).uid;
        let record = UserRecord { id: uid.0, user: name.into(), uid: Some(uid), ..record };
        self.context.store().atomically(|store| store.save_person(&record)).unwrap();
        self.settings_manager.refresh().unwrap();
    }

    /// Returns a folder that is removed when the site is dropped.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Opens another connection to the site's store, as each engine has.
    pub fn open_store(&self) -> Store {
        Store::open(&store_path(self.folder())).unwrap()
    }

    /// Opens the store for reading what has been stored.
    pub fn history(&self) -> History {
        History::open(&store_path(self.folder())).unwrap()
    }
}

fn store_path(folder: &Path) -> PathBuf {
    folder.join("rota.db")
}
