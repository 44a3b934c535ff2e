//! Users who had access through the `admit` setting, and have dropped out of the groups that it names.
//!
//! Nobody tells Rota when a group changes, so Rota regularly looks at everyone who has a job or a booking. An
//! outage of the user directory must not be taken for everyone leaving. So a departed user's batch jobs are
//! at first only held, and nothing is lost until the directory has given the same answer for the whole of
//! `leaver_grace`.

use std::collections::{BTreeMap, BTreeSet};

use access::{has_access, is_shut_out};
use config::Settings;
use model::{Failure, Job, JobRef, Notice, Span, Time, Topic, Uid, UserRef};
use protocol::{JobAction, JobQuery};
use serde::{Deserialize, Serialize};
use store::StoreError;

use super::reconciler::{add_jobs_to_hold, is_batch_work};
use super::registry::{DAEMON, UserRegistry};

/// The key of the store's setting that lists the departures.
const DEPARTURES: &str = "leavers";
const MAX_REVIEW_INTERVAL: Span = Span::seconds(30);
const MIN_REVIEW_INTERVAL: Span = Span(250);

/// A user who has dropped out of `admit`, and still has jobs or bookings.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Departure {
    #[serde(rename = "member")]
    user: UserRef,
    /// The time since which the directory has said, without a break, that the user is out.
    #[serde(rename = "since")]
    since: Option<Time>,
    /// The jobs to release if the user comes back.
    #[serde(rename = "held")]
    held_jobs: Vec<JobRef>,
}

/// Whether the `admit` setting lets a user in.
enum Membership {
    In,
    Out,
    /// The directory does not answer, or a suspension or an expiry is what refuses the user.
    Undecided,
}

fn membership(settings: &Settings, user: &UserRef, now: Time) -> Membership {
    if has_access(settings, user.uid, now) {
        return Membership::In;
    }
    let mut configured_names = admitted_names(settings).chain(&settings.people.login_policy.always_allowed);
    let is_out = settings.people.record_of(user.uid).is_none_or(|person| !is_shut_out(settings, person, now))
        && is_known_or_deleted(settings, user)
        && configured_names.all(|name| is_reliable(settings, name))
        // The directory may have come back only after the first lookup.
        && !has_access(settings, user.uid, now);
    if is_out { Membership::Out } else { Membership::Undecided }
}

/// Returns the users, and the groups after `@`, that `admit` names.
fn admitted_names(settings: &Settings) -> impl Iterator<Item = &String> {
    settings.people.login_policy.rule.iter().flat_map(|(admitted, _)| admitted)
}

/// Returns whether a failure to match this configured name can be trusted. A name that was unknown when the
/// settings were read is not in the directory's spelling, so it may match nobody even though it now exists.
fn is_reliable(settings: &Settings, name: &str) -> bool {
    let was_known = settings.unknown_names.iter().all(|unknown| unknown.name != name);
    if name.starts_with('@') {
        was_known && settings.users.is_known(name)
    } else {
        was_known || !settings.users.is_known(name)
    }
}

/// Returns whether the directory gives a definite answer about the user. An unknown user counts as deleted
/// only if the directory answers both before and after the lookup.
fn is_known_or_deleted(settings: &Settings, user: &UserRef) -> bool {
    let is_known = || settings.users.name_of(user.uid).as_ref() == Some(&user.name);
    is_known() || (directory_answers(settings) && !is_known() && directory_answers(settings))
}

/// Returns whether a group that `admit` names, and that is not one of the machine's own, can be looked up.
fn directory_answers(settings: &Settings) -> bool {
    let local_groups = settings.users.local_groups();
    admitted_names(settings).any(|name| {
        name.strip_prefix('@').is_some_and(|group| local_groups.iter().all(|local| local != group))
            && settings.users.is_known(name)
    })
}

impl UserRegistry {
    /// Reviews the departures at regular times, and whenever it is woken. It never returns.
    pub(super) fn keep_reviewing_departures(&self) {
        let context = &self.parts.context;
        let mut wakeups = 0;
        let mut last_failure = None;
        loop {
            let failure = self.review_departures().err();
            if failure != last_failure
                && let Some(failure) = &failure
            {
                tracing::warn!("cannot check which users have left: {failure}");
            }
            last_failure = failure;
            let quarter_of_grace = Span(context.settings().people.leaver_grace.0 / 4);
            let interval = quarter_of_grace.clamp(MIN_REVIEW_INTERVAL, MAX_REVIEW_INTERVAL);
            context.people_wakeup.wait(&mut wakeups, context.now() + interval);
        }
    }

    /// Looks once at everyone who has a job or a booking, or who was out at the last review.
    pub(super) fn review_departures(&self) -> Result<(), Failure> {
        let settings = self.parts.context.settings();
        let departures = self.departures()?;
        if settings.people.admitted.is_none() && departures.is_empty() {
            return Ok(());
        }
        let mut users = BTreeSet::from_iter(departures.values().map(|departure| departure.user.clone()));
        users.extend(
            self.parts.engines.list(&JobQuery::default())?.map(|view| UserRef::from(&view.job.owner)),
        );
        let bookings = self.parts.bookings.occupancy().bookings.into_iter();
        let holders = BTreeSet::from_iter(bookings.filter_map(|booking| booking.holder.person().cloned()));
        users.extend(holders.iter().cloned());

        // A failure with one user must not keep the others waiting.
        let mut first_failure = Ok(());
        for user in users {
            let earlier = departures.get(&user.uid).cloned();
            let result = match (membership(&settings, &user, self.parts.context.now()), earlier) {
                (Membership::In | Membership::Undecided, None) => Ok(()),
                (Membership::In, Some(departure)) => self
                    .control_jobs(departure.held_jobs, &JobAction::Release)
                    .and_then(|()| self.save_departure(user.uid, None)),
                (Membership::Undecided, Some(departure)) => {
                    self.save_departure(user.uid, Some(Departure { since: None, ..departure }))
                }
                (Membership::Out, earlier) => {
                    self.handle_departure(&settings, &user, earlier, holders.contains(&user))
                }
            };
            first_failure = first_failure.and(result);
        }
        first_failure
    }

    /// Holds a departed user's batch jobs. After the grace period, it cancels their apps and waiting jobs and
    /// releases their bookings.
    fn handle_departure(
        &self,
        settings: &Settings,
        user: &UserRef,
        earlier: Option<Departure>,
        has_bookings: bool,
    ) -> Result<(), Failure> {
        let now = self.parts.context.now();
        let jobs = self.jobs_submitted_through_rota(user.uid)?;
        if jobs.is_empty() && !has_bookings {
            return self.save_departure(user.uid, None);
        }
        let is_new = earlier.is_none();
        let mut departure =
            earlier.unwrap_or(Departure { user: user.clone(), since: None, held_jobs: Vec::new() });
        let since = *departure.since.get_or_insert(now);

        let to_hold =
            add_jobs_to_hold(&mut departure.held_jobs, jobs.iter().filter(|job| is_batch_work(job)));
        // The jobs are recorded first, so that no crash leaves a job held for good.
        self.save_departure(user.uid, Some(departure))?;
        self.control_jobs(to_hold, &JobAction::Hold { releasable: false })?;
        if is_new {
            self.notify_of_departure(settings, user)?;
        }

        let to_cancel = jobs.iter().filter(|job| job.is_pending() || !is_batch_work(job));
        let to_cancel = Vec::from_iter(to_cancel.map(Job::reference));
        if now.since(since) >= settings.people.leaver_grace && (has_bookings || !to_cancel.is_empty()) {
            self.control_jobs(to_cancel, &JobAction::Cancel)?;
            self.release_bookings_of(user.uid)?;
            let action = format!("ended the apps, waiting jobs and bookings of {}", user.name);
            self.parts.context.audit(
                DAEMON,
                action,
                "`admit` in the configuration no longer includes this user",
            );
        }
        Ok(())
    }

    /// Returns the user's jobs, except those that were submitted with another scheduler's own commands. Such
    /// jobs never needed access to Rota, so Rota does not end them.
    fn jobs_submitted_through_rota(&self, owner: Uid) -> Result<Vec<Job>, Failure> {
        let engines = &self.parts.engines;
        let has_own_commands = engines.capabilities().has_own_commands;
        let mut jobs = Vec::new();
        for view in engines.list(&JobQuery { users: vec![owner], ..JobQuery::default() })? {
            let stored_program = || self.parts.context.store().program(view.job.submission_id());
            if !has_own_commands
                || view.job.backend.has_supervisor()
                || stored_program().map_err(StoreError::failure)?.is_some()
            {
                jobs.push(view.job);
            }
        }
        Ok(jobs)
    }

    fn notify_of_departure(&self, settings: &Settings, user: &UserRef) -> Result<(), Failure> {
        let subject = format!("{} no longer has access to {}", user.name, settings.site.name);
        let body = format!(
            "This user is no longer one of the users, or in one of the groups, that have access. Their batch \
             jobs are now held.\n\
             Unless they get access again within {}, Rota will cancel their apps and waiting jobs, and \
             release their bookings.\nIf this is a mistake, ask {}.",
            settings.people.leaver_grace, settings.people.login_policy.contact
        );
        let notice = Notice::new(self.parts.context.now(), Topic::People, [user.clone()], subject, body);
        self.parts.context.post(&notice.and_administrators(), None).map_err(StoreError::failure)
    }

    fn departures(&self) -> Result<BTreeMap<Uid, Departure>, Failure> {
        let stored: Option<Vec<Departure>> =
            self.parts.context.store().setting(DEPARTURES).map_err(StoreError::failure)?;
        Ok(stored.into_iter().flatten().map(|departure| (departure.user.uid, departure)).collect())
    }

    /// Stores the user's departure, or with `None` forgets it.
    fn save_departure(&self, uid: Uid, departure: Option<Departure>) -> Result<(), Failure> {
        let mut departures = self.departures()?;
        if departures.remove(&uid) == departure {
            return Ok(());
        }
        let departures = Vec::from_iter(departures.into_values().chain(departure));
        self.parts.context.store().save_setting(DEPARTURES, &departures).map_err(StoreError::failure)
    }
}
