//! Warns people when one of their storage areas is nearly full, both when they submit a job and by notice.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use context::Context;
use context::notices::Deduplication;
use linux::program::Program;
use linux::threads::{lock, spawn};
use linux::user::Identity;
use model::{Failure, Notice, OrFail, Span, StorageUsage, Time, Topic, Uid, UnixUser};

/// How long a reading is reused, so that a burst of submissions shares one reading.
const FRESH_FOR: Span = Span::seconds(5);
/// How long a submission waits for a reading. A slower reading is used for the next submission.
const SUBMIT_TIMEOUT: Duration = Duration::from_millis(250);
/// How long a login waits for a reading, when there is no earlier one.
const LOGIN_TIMEOUT: Duration = Duration::from_millis(25);
const READING_TIMEOUT: Duration = Duration::from_secs(60);
/// How long after their last submission someone's areas are still watched.
const WATCHED_FOR: Span = Span::days(14);
const REMIND_AFTER: Span = Span::days(7);

/// Keeps the latest reading of the storage areas of each person who has been active lately.
pub struct StorageMonitor {
    context: Arc<Context>,
    people: Mutex<HashMap<Uid, WatchedPerson>>,
    reading_ended: Condvar,
}

/// A person whose areas are watched, with the latest reading.
struct WatchedPerson {
    person: UnixUser,
    seen_at: Time,
    read_at: Time,
    /// When the reading that is under way began. There is at most one, so that a hung mount holds up only one
    /// thread.
    reading_since: Option<Time>,
    usages: Vec<StorageUsage>,
    warnings: Vec<String>,
}

impl StorageMonitor {
    /// Starts the threads that read quotas and that unmount what jobs have left behind.
    pub fn start(
        context: Arc<Context>,
        bookings: Arc<bookings::BookingService>,
    ) -> Result<Arc<Self>, Failure> {
        let monitor = Arc::new(Self { context, people: Mutex::default(), reading_ended: Condvar::new() });
        let background = monitor.clone();
        spawn("mounts", linux::disks::orphans::unmount_orphans_forever)?;
        spawn("storage", move || background.watch(&bookings))?;
        Ok(monitor)
    }

    /// Reads the areas of every watched person at the configured interval. It never returns.
    fn watch(self: Arc<Self>, bookings: &bookings::BookingService) {
        let mut wakeups_seen = 0;
        let mut last = self.context.now();
        loop {
            let due = last + self.context.settings().site.storage.check_every;
            if (last..due).contains(&self.context.now()) {
                self.context.health_wakeup.wait(&mut wakeups_seen, due);
                continue;
            }
            last = self.context.now();
            for job in bookings.occupancy().running.iter() {
                self.note_activity(&job.owner);
            }
            lock(&self.people).retain(|_, watched| last.since(watched.seen_at) < WATCHED_FOR);
            let uids: Vec<Uid> = lock(&self.people).keys().copied().collect();
            for uid in uids {
                self.refresh(uid, READING_TIMEOUT);
            }
        }
    }

    /// Stops watching the areas of this user, so that no new notice names them.
    pub fn forget(&self, user: &str) {
        lock(&self.people).retain(|_, watched| watched.person.name != user);
    }

    /// Records that this person is active, so that their areas are watched.
    fn note_activity(&self, person: &UnixUser) {
        let new = || WatchedPerson {
            person: person.clone(),
            seen_at: Time(0),
            read_at: Time(0),
            reading_since: None,
            usages: Vec::new(),
            warnings: Vec::new(),
        };
        lock(&self.people).entry(person.uid).or_insert_with(new).seen_at = self.context.now();
    }

    /// Returns the warnings for someone who is submitting a job.
    pub fn warnings(self: &Arc<Self>, person: &UnixUser) -> Vec<String> {
        self.note_activity(person);
        self.refresh(person.uid, SUBMIT_TIMEOUT)
            .iter()
            .map(|warning| format!("{warning}; run `rota storage` to see what uses the space"))
            .collect()
    }

    /// Returns how full the areas are of someone who is logging in. This is the last reading, unless there is
    /// none and a new one comes at once.
    pub fn usage(self: &Arc<Self>, person: &UnixUser) -> Vec<StorageUsage> {
        self.note_activity(person);
        let usages =
            || lock(&self.people).get(&person.uid).map(|watched| watched.usages.clone()).unwrap_or_default();
        self.refresh(person.uid, if usages().is_empty() { LOGIN_TIMEOUT } else { Duration::ZERO });
        usages()
    }

    /// Starts a reading unless the last one is fresh, and waits until it ends or is `timeout` old. Returns
    /// the latest warnings.
    fn refresh(self: &Arc<Self>, uid: Uid, timeout: Duration) -> Vec<String> {
        let mut people = lock(&self.people);
        let now = self.context.now();
        let Some(watched) = people.get_mut(&uid) else { return Vec::new() };
        if watched.reading_since.is_none() && !(watched.read_at..watched.read_at + FRESH_FOR).contains(&now) {
            let monitor = self.clone();
            let person = watched.person.clone();
            if spawn("quota", move || monitor.take_reading(&person)).is_ok() {
                watched.reading_since = Some(now);
            }
        }
        let remaining = watched
            .reading_since
            .map_or(Duration::ZERO, |since| timeout.saturating_sub(now.since(since).into()));
        let is_reading = |people: &mut HashMap<Uid, WatchedPerson>| {
            people.get(&uid).is_some_and(|watched| watched.reading_since.is_some())
        };
        let people = self
            .reading_ended
            .wait_timeout_while(people, remaining, is_reading)
            .unwrap_or_else(PoisonError::into_inner)
            .0;
        people.get(&uid).map(|watched| watched.warnings.clone()).unwrap_or_default()
    }

    /// Reads a person's areas, sends a notice for each one that is nearly full, and stores the result.
    fn take_reading(&self, person: &UnixUser) {
        let rules = self.context.settings().site.storage.clone();
        let usages = read_quotas_as(person, &rules.areas)
            .inspect_err(|failure| tracing::debug!("{}: {failure}", person.name))
            .unwrap_or_default();
        // A disk that everyone fills is worth a warning only where the site has named it.
        let deserves_warning = |usage: &&StorageUsage| {
            !(usage.is_shared() && rules.areas.iter().any(|area| area.is_assumed && area.name == usage.area))
        };
        let full: Vec<(&StorageUsage, String)> = usages
            .iter()
            .filter(deserves_warning)
            .filter_map(|usage| Some((usage, usage.warning(&rules)?)))
            .collect();
        for (usage, warning) in &full {
            let body = format!(
                "Your jobs will fail when they can no longer write in {}.\n\
                 Run `rota storage {}` to see what uses the space, and which caches you can delete.",
                usage.path, usage.area
            );
            let notice = Notice::new(
                self.context.now(),
                Topic::Storage,
                [person.into()],
                format!("{}'s {warning}", person.name),
                body,
            );
            let is_at_limit = usage.level.and_then(|level| level.percent()) >= Some(99);
            let once = Deduplication {
                key: format!("storage {} {} {is_at_limit}", person.uid, usage.area),
                within: REMIND_AFTER,
            };
            self.context
                .post(&notice, Some(once))
                .unwrap_or_else(|error| tracing::warn!("{}", error.failure().message));
        }
        if let Some(watched) = lock(&self.people).get_mut(&person.uid) {
            watched.warnings = full.into_iter().map(|(_, warning)| warning).collect();
            watched.reading_since = None;
            watched.read_at = self.context.now();
            watched.usages = usages;
        }
        self.reading_ended.notify_all();
    }
}

/// Reads the quotas in a child process that runs as this person.
fn read_quotas_as(person: &UnixUser, areas: &[model::StorageAreaSpec]) -> Result<Vec<StorageUsage>, Failure> {
    let action = || "read the quotas";
    let user = Identity::of(person)?;
    let mut program = Program::new(
        "/proc/self/exe".as_ref(),
        [linux::disks::READ_VERB, &serde_json::to_string(areas).or_cannot(action)?],
    );
    program.process.environment.extend([
        ("HOME".into(), user.home.clone().into_os_string().into()),
        ("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into()),
    ]);
    serde_json::from_str(&program.output(Some(user), b"", READING_TIMEOUT)?.stdout).or_cannot(action)
}
