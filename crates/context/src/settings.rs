//! The settings in force, which combine the configuration, the GPUs that were found, the administrators'
//! policy overrides and the user registry.

use std::sync::{Arc, Mutex, OnceLock};

use config::{ConfigSource, Inventory, Settings};
use linux::threads::lock;
use model::{Cycle, Failure, GpuId, Kind, PolicyOverride, Span, Time};
use store::{Store, StoreError, StoreResult};

use crate::shared::Context;

/// The key of the inventory in the store's settings table.
pub const INVENTORY_KEY: &str = "cards";
/// The key of the price history in that table.
const PRICES_KEY: &str = "prices";
const RETRY_NAMES_AFTER: Span = Span::seconds(5);

/// Makes every change to the settings, and puts the result in force.
pub struct SettingsManager {
    source: ConfigSource,
    /// The settings without the policy overrides. The lock is held for the whole of each change, so that
    /// changes are made in order.
    pub(crate) configured: Mutex<Settings>,
    pub(crate) context: Arc<Context>,
    /// The function that is called after each change, so that the engines follow the new settings.
    listener: OnceLock<Listener>,
}

type Listener = Box<dyn Fn() -> Result<(), Failure> + Send + Sync>;

/// Returns the inventory that was last stored, or an empty one.
pub fn stored_inventory(store: &Store) -> StoreResult<Inventory> {
    Ok(store.setting(INVENTORY_KEY)?.unwrap_or_default())
}

/// Returns the configured settings with the stored policy overrides and the user registry applied. It also
/// stores the inventory and the prices if they have changed.
pub fn with_overrides(configured: &Settings, store: &Store, now: Time) -> StoreResult<Settings> {
    if stored_inventory(store)? != configured.inventory {
        store.save_setting(INVENTORY_KEY, &configured.inventory)?;
    }
    let mut settings = configured.clone();
    settings.price_history = store.setting(PRICES_KEY)?.unwrap_or_default();
    let today = configured.wall_clock(now).cycle(Cycle::Day, now).from;
    if settings.price_history.record(today, &configured.prices) {
        store.save_setting(PRICES_KEY, &settings.price_history)?;
    }
    let mut overrides =
        Vec::from_iter(store.policy_overrides()?.into_iter().flat_map(|entry| entry.policy_override));
    overrides.retain(|change| !matches!(change, PolicyOverride::SharesUntil(.., until) if *until <= now));
    // Shares that end by themselves hide the lasting ones until then, even those that were set later.
    overrides.sort_by_key(|change| matches!(change, PolicyOverride::SharesUntil(..)));
    // The other overrides are from a time when Rota ran the queue itself.
    overrides.retain(|change| match change {
        PolicyOverride::Announce(..) => true,
        PolicyOverride::Limit(_) => settings.slurm().is_none(),
        _ => !settings.has_slurm_accounts(),
    });
    for policy_override in &overrides {
        settings.site.apply_override(policy_override);
    }
    access::apply_registry(&mut settings, store.people()?, now);
    let accounts = Vec::from_iter(settings.site.accounts.iter().map(|account| account.name.clone()));
    // An override of an account's members outranks the account with which a user was admitted, so those
    // overrides are applied again.
    for policy_override in &overrides {
        match policy_override {
            PolicyOverride::Join { account, .. } if accounts.contains(account) => {
                settings.site.apply_override(policy_override)
            }
            PolicyOverride::Leave { .. } => settings.site.apply_override(policy_override),
            _ => {}
        }
    }
    Ok(settings)
}

impl SettingsManager {
    pub fn new(source: ConfigSource, configured: Settings, context: Arc<Context>) -> Self {
        Self { source, configured: Mutex::new(configured), context, listener: OnceLock::new() }
    }

    pub fn source(&self) -> &ConfigSource {
        &self.source
    }

    /// Sets the function that is called after each change of the settings. Only the first call has an effect.
    pub fn on_change(&self, listener: impl Fn() -> Result<(), Failure> + Send + Sync + 'static) {
        self.listener.get_or_init(|| Box::new(listener));
    }

    /// Reads the configuration file again. If the new configuration is refused, the old one stays in force.
    pub fn reload(&self) -> Result<(), Failure> {
        let mut configured = lock(&self.configured);
        let loaded =
            Settings::load_with_users(&self.source, configured.inventory.clone(), configured.users.clone())?;
        if loaded.engine != configured.engine {
            return Err(Failure::new(
                Kind::Input,
                "the key `engine` in the configuration can't be changed while the Rota daemon is running",
            )
            .hint(
                "keep your change in the file, and restart the daemon to apply it: run `sudo systemctl \
                 restart rota`",
            ));
        }
        loaded.check_names(Some(&configured))?;
        *configured = loaded;
        for warning in configured.warnings.iter().chain(&configured.keys_ignored_by_slurm()) {
            tracing::warn!("{warning}");
        }
        self.apply(&configured)
    }

    /// Reads the configuration again if one of its names that could not be looked up can be looked up now.
    pub fn retry_names(&self) -> Result<(), Failure> {
        // The user directory may be slow, so it is first asked with no lock held.
        let settings = self.context.settings();
        let Some(found) =
            settings.unknown_names.iter().find(|unknown| settings.users.is_known(&unknown.name))
        else {
            return Ok(());
        };
        tracing::info!(
            "{} can now be looked up, so Rota looks up the names in the configuration again",
            found.name
        );
        let mut configured = lock(&self.configured);
        *configured = configured.with_inventory(configured.inventory.clone())?;
        self.apply(&configured)
    }

    /// Calls [`Self::retry_names`] every few seconds while the configuration has unknown names. It never
    /// returns.
    pub fn keep_retrying_names(&self) {
        let mut seen = 0;
        loop {
            let are_all_known = self.context.settings().unknown_names.is_empty();
            let next = if are_all_known { Time::NEVER } else { self.context.now() + RETRY_NAMES_AFTER };
            self.context.people_wakeup.wait(&mut seen, next);
            if let Err(failure) = self.retry_names() {
                tracing::warn!("{failure}");
            }
        }
    }

    /// Discovers the GPUs again. The GPUs in `forget` leave the inventory, unless they are found again.
    pub fn rediscover_gpus(&self, forget: &[GpuId]) -> Result<(), Failure> {
        let mut configured = lock(&self.configured);
        let mut inventory = configured.inventory.clone();
        if !forget.iter().all(|id| inventory.gpus.iter().any(|gpu| gpu.id == *id)) {
            return Err(Failure::new(
                Kind::Input,
                "--forget can't remove a GPU that is listed in the configuration",
            )
            .hint(
                "remove the GPU from the list `gpus` under [node] in the configuration file, and then run \
                 `sudo rota serve --reload`",
            ));
        }
        inventory.gpus.retain(|gpu| !forget.contains(&gpu.id));
        *configured = configured.rediscover(inventory)?;
        self.apply(&configured)
    }

    /// Changes the inventory, for example to record another machine or what Slurm reports about itself.
    pub fn update_inventory(&self, change: impl FnOnce(&mut Inventory)) -> Result<(), Failure> {
        let mut configured = lock(&self.configured);
        let mut inventory = configured.inventory.clone();
        change(&mut inventory);
        if inventory == configured.inventory {
            return Ok(());
        }
        *configured = configured.with_inventory(inventory)?;
        self.apply(&configured)
    }

    /// Returns the settings as they would be with the local engine, including the policy overrides.
    pub fn without_slurm(&self) -> Result<Settings, Failure> {
        let configured = lock(&self.configured).without_slurm()?;
        let mut settings = with_overrides(&configured, &self.context.store(), self.context.now())
            .map_err(StoreError::failure)?;
        // A partition may name an account that only Slurm has.
        for account in &self.context.settings().site.accounts {
            settings.site.apply_override(&PolicyOverride::CreateAccount(account.name.clone()));
        }
        Ok(settings)
    }

    /// Rebuilds the settings after a change to the user registry. The caller must update the machines itself.
    pub fn refresh(&self) -> Result<(), Failure> {
        self.publish(&lock(&self.configured))
    }

    /// Rebuilds the settings, and wakes the threads that make the machines agree with the user registry.
    pub(crate) fn apply(&self, configured: &Settings) -> Result<(), Failure> {
        let imposed = self.publish(configured);
        self.context.people_wakeup.notify();
        imposed
    }

    /// Puts `configured` in force with the overrides applied, and calls the listener.
    fn publish(&self, configured: &Settings) -> Result<(), Failure> {
        let settings = Arc::new(
            with_overrides(configured, &self.context.store(), self.context.now())
                .map_err(StoreError::failure)?,
        );
        self.context.set_settings(settings);
        match self.listener.get() {
            Some(listener) => listener(),
            None => Ok(()),
        }
    }
}
