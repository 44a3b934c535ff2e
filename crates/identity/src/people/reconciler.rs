//! Makes the queue, the bookings and the machines agree with the user registry, after each change and as time
//! passes. A pass can be repeated, and it completes an earlier pass that a crash cut short.

use std::panic::{AssertUnwindSafe, catch_unwind};

use access::{Caller, is_shut_out};
use linux::threads::lock;
use model::{AccessStage, Booking, Failure, Job, JobMode, JobRef, Span, Time, Uid, UserRecord};
use protocol::people::ChangeOutcome;
use protocol::{JobAction, JobQuery};
use provision::machine::ProvisionMode;

use super::registry::{DAEMON, Progress, UserRegistry};
use super::transaction::Transaction;

const RETRY_AFTER: Span = Span::minutes(1);
/// How long the record of a stranger's declined request is kept.
const DECLINED_RETENTION: Span = Span::days(90);
/// How long before the end of a grant its last warning is sent.
const LAST_WARNING: Span = Span::days(2);

impl UserRegistry {
    /// Reconciles whenever it is woken, whenever something is due, and every minute while there are problems.
    /// It never returns.
    pub(super) fn keep_reconciling(&self) {
        let context = &self.parts.context;
        let mut wakeups = 0;
        loop {
            let began = context.now();
            let pass = AssertUnwindSafe(|| {
                self.reconcile(ProvisionMode::Incremental, &mut drop).problems.is_empty()
            });
            let has_succeeded = catch_unwind(pass).unwrap_or(false);
            let retry_at = if has_succeeded { Time::NEVER } else { context.now() + RETRY_AFTER };
            let next = self.next_due_time(began).min(retry_at);
            let wakeups_before = wakeups;
            while wakeups == wakeups_before && (began..next).contains(&context.now()) {
                context.people_wakeup.wait(&mut wakeups, next);
            }
        }
    }

    /// Reconciles on the calling thread, for a command that waits for the outcome.
    pub(super) fn reconcile_now(&self, mode: ProvisionMode, progress: Progress) -> ChangeOutcome {
        let outcome = self.reconcile(mode, progress);
        // The reconciler's own thread must work out again when the next pass is due.
        self.parts.context.people_wakeup.notify();
        outcome
    }

    /// Runs one pass, and logs the problems that the pass before it did not have.
    fn reconcile(&self, mode: ProvisionMode, progress: Progress) -> ChangeOutcome {
        // Neither the queue nor the login policy waits for an earlier pass that a slow machine holds up.
        let queue_result = self.reconcile_queue();
        if self.provisioning_lock.try_lock().is_err() {
            self.parts.machines.send_login_policy();
        }
        let _guard = lock(&self.provisioning_lock);
        let mut outcome = ChangeOutcome::default();
        let machines_result = self.update_machines(mode, progress).and_then(|provisioned| {
            outcome = provisioned.outcome;
            self.commit(DAEMON, |transaction| {
                transaction.follow_up(&provisioned.ready_users);
                Ok(())
            })
        });
        let failures = [queue_result.err(), machines_result.err()];
        outcome.problems.extend(failures.into_iter().flatten().map(|failure| failure.to_string()));
        let earlier = std::mem::replace(&mut lock(&self.provisioning).problems, outcome.problems.clone());
        for problem in outcome.problems.iter().filter(|problem| !earlier.contains(problem)) {
            tracing::warn!("problem while setting up users: {problem}");
        }
        outcome
    }

    /// Returns the first time after `after` at which a warning, an expiry or another try is due.
    pub(super) fn next_due_time(&self, after: Time) -> Time {
        let settings = self.parts.context.settings();
        let now = self.parts.context.now();
        // Another scheduler's own commands may not ask Rota, so people who are shut out could still submit
        // jobs.
        let must_poll = self.parts.engines.capabilities().has_own_commands;
        let due_times = |person: &UserRecord| match &person.stage {
            _ if person.held.is_some() => Vec::from_iter(must_poll.then(|| after + RETRY_AFTER)),
            AccessStage::Granted if has_just_expired(person, now) && person.until <= after => {
                vec![after + RETRY_AFTER]
            }
            AccessStage::Granted => {
                warning_leads(settings.people.warn_before).map(|lead| person.until - lead).into()
            }
            AccessStage::Invited(invitation) => vec![invitation.until],
            _ => Vec::new(),
        };
        settings
            .people
            .registry
            .iter()
            .flat_map(due_times)
            .filter(|due| *due > after)
            .min()
            .unwrap_or(Time::NEVER)
    }

    /// Applies the action to the jobs, as the daemon itself. It fails only if the engine gave no answer,
    /// because a job that has ended meanwhile needs nothing more.
    pub(super) fn control_jobs(&self, jobs: Vec<JobRef>, action: &JobAction) -> Result<(), Failure> {
        if jobs.is_empty() {
            return Ok(());
        }
        let daemon = Caller::daemon(&self.parts.context.settings(), self.parts.context.now());
        for (_, failure) in self.parts.engines.control(&daemon, jobs, action)? {
            if failure.is_unanswered() {
                return Err(failure);
            }
        }
        Ok(())
    }

    fn jobs_of(&self, users: Vec<Uid>) -> Result<Vec<Job>, Failure> {
        // A query without users would select everyone's jobs.
        if users.is_empty() {
            return Ok(Vec::new());
        }
        let views = self.parts.engines.jobs(&JobQuery { users, ..JobQuery::default() })?;
        Ok(views.into_iter().map(|view| view.job).collect())
    }

    pub(super) fn cancel_jobs_of(&self, owner: Uid) -> Result<(), Failure> {
        self.control_jobs(self.jobs_of(vec![owner])?.iter().map(Job::reference).collect(), &JobAction::Cancel)
    }

    /// Closes the queue to the people who are shut out, and releases the held jobs of those who are back.
    fn reconcile_queue(&self) -> Result<(), Failure> {
        let _guard = lock(&self.queue_lock);
        let settings = self.parts.context.settings();
        let now = self.parts.context.now();
        let (mut shut_out, others): (Vec<_>, Vec<_>) =
            settings.people.registry.iter().partition(|person| is_shut_out(&settings, person, now));
        // While the user directory is down, one of the configuration's administrators looks like anyone else.
        // So an expiry waits until the user can be looked up.
        shut_out.retain(|person| {
            !has_just_expired(person, now) || person.uid.and_then(|uid| settings.users.name_of(uid)).is_some()
        });
        if shut_out.iter().any(|person| person.held.is_none()) {
            self.parts.engines.catch_up();
        }
        let jobs = self.jobs_of(shut_out.iter().filter_map(|person| person.uid).collect())?;
        // A machine that can't be reached for one person's jobs must not hold up the others.
        let mut results = Vec::new();
        for person in shut_out {
            results.push(
                self.close_queue_to(person, jobs.iter().filter(|job| Some(job.owner.uid) == person.uid)),
            );
        }
        for person in others {
            if let Some(held) = &person.held {
                let released = self.control_jobs(held.clone(), &JobAction::Release);
                results.push(released.and_then(|()| self.record_held_jobs(person.id, None)));
            }
        }
        results.into_iter().collect()
    }

    /// Holds the person's batch jobs and releases their bookings. Their shells and apps are cancelled,
    /// because those are ways into the machine.
    fn close_queue_to<'a>(
        &self,
        person: &UserRecord,
        jobs: impl Iterator<Item = &'a Job>,
    ) -> Result<(), Failure> {
        let (batch_jobs, interactive_jobs): (Vec<&Job>, _) = jobs.partition(|job| is_batch_work(job));
        let is_first_time = person.held.is_none();
        let mut held = person.held.clone().unwrap_or_default();
        let to_hold = add_jobs_to_hold(&mut held, batch_jobs);
        if is_first_time || !to_hold.is_empty() {
            // The jobs are recorded first, so that no crash leaves a job held for good.
            self.record_held_jobs(person.id, Some(held))?;
        }
        let held = self.control_jobs(to_hold, &JobAction::Hold { releasable: false });
        let cancelled =
            self.control_jobs(interactive_jobs.into_iter().map(Job::reference).collect(), &JobAction::Cancel);
        let has_bookings =
            |uid| self.parts.bookings.occupancy().bookings.iter().any(|own| is_held_by(own, uid));
        if let Some(uid) = person.uid.filter(|uid| is_first_time || has_bookings(*uid)) {
            self.release_bookings_of(uid)?;
        }
        held.and(cancelled)
    }

    /// Releases all of the user's own bookings that are not over, including those on the waiting list.
    pub(super) fn release_bookings_of(&self, holder: Uid) -> Result<(), Failure> {
        self.parts.bookings.change_bookings(None, |calendar, snapshot| {
            let now = snapshot.now();
            let own = calendar.all().filter(|booking| is_held_by(booking, holder) && !booking.is_over(now));
            for id in Vec::from_iter(own.map(|booking| booking.id)) {
                let _ = calendar.release(id, now);
            }
            Ok(())
        })?;
        (self.parts.update_fence)();
        Ok(())
    }

    /// Stores which jobs are held for the person with this record, or `None` when the queue is open to them
    /// again. If the queue is being closed because a grant has expired, it also audits and announces the
    /// expiry.
    fn record_held_jobs(&self, record_id: u32, held: Option<Vec<JobRef>>) -> Result<(), Failure> {
        self.commit(DAEMON, |transaction| {
            let Some(person) = transaction.records.iter().find(|person| person.id == record_id).cloned()
            else {
                return Ok(());
            };
            let is_being_closed = person.held.is_none() && held.is_some();
            if is_being_closed && person.stage == AccessStage::Granted && person.suspension.is_none() {
                transaction.audit(format!("the access of {} ended", person.display_name()), "");
                transaction.notify_of_expiry(&person);
            }
            transaction.put(UserRecord { held, ..person });
            Ok(())
        })?;
        Ok(())
    }
}

fn is_held_by(booking: &Booking, uid: Uid) -> bool {
    booking.holder.person().is_some_and(|holder| holder.uid == uid)
}

/// Returns whether the person's grant has ended, but the queue has not been closed to them yet.
fn has_just_expired(person: &UserRecord, now: Time) -> bool {
    person.stage == AccessStage::Granted
        && person.until <= now
        && person.suspension.is_none()
        && person.held.is_none()
}

/// Returns whether the job is a plain batch job, and so not a way into the machine as an app or a shell is.
pub(super) fn is_batch_work(job: &Job) -> bool {
    job.spec.mode == JobMode::Batch && job.spec.purpose.is_none()
}

/// Returns the batch jobs that must still be held, and adds them to `held`. A running job may finish, but it
/// is held once too, so that it does not start again.
pub(super) fn add_jobs_to_hold<'a>(
    held: &mut Vec<JobRef>,
    batch_jobs: impl IntoIterator<Item = &'a Job>,
) -> Vec<JobRef> {
    // Slurm doesn't show the hold of a running job. Any other job without one has not been reached yet.
    let shows_its_hold = |job: &Job| job.is_pending() || job.backend.has_supervisor();
    let needs_hold =
        |job: &&Job| job.hold.is_none() && (shows_its_hold(job) || !held.contains(&job.reference()));
    let to_hold = Vec::from_iter(batch_jobs.into_iter().filter(needs_hold).map(Job::reference));
    held.retain(|job| !to_hold.contains(job));
    held.extend(to_hold.iter().cloned());
    to_hold
}

/// Returns how long before the end of a grant each notice is due, the shortest time first. The first of them
/// is the end itself.
fn warning_leads(first_warning: Span) -> [Span; 3] {
    [Span::ZERO, LAST_WARNING.min(first_warning), first_warning]
}

impl Transaction<'_> {
    /// Welcomes the people whose users are ready, warns those whose access ends soon, and deletes expired
    /// invitations and old declined requests.
    fn follow_up(&mut self, ready_users: &[String]) {
        let now = self.clock.now;
        for person in self.records.clone() {
            match &person.stage {
                AccessStage::Invited(invitation) if invitation.until <= now => self.delete(person.id),
                _ if person.is_void() && now.since(person.since) > DECLINED_RETENTION => {
                    self.delete(person.id)
                }
                AccessStage::Granted if person.is_closed(now) => {}
                AccessStage::Granted if person.awaits_welcome && ready_users.contains(&person.user) => {
                    self.welcome(person)
                }
                AccessStage::Granted => self.warn_if_due(person),
                _ => {}
            }
        }
    }

    /// Sends the latest warning that is due, unless it has been sent for this end already.
    fn warn_if_due(&mut self, person: UserRecord) {
        let leads = warning_leads(self.settings.people.warn_before);
        let Some(lead) = leads.into_iter().find(|lead| person.until - *lead <= self.clock.now) else {
            return;
        };
        // A grant that was made after the warning was due has only just told the person when it ends.
        let needs_warning = person.since < person.until - lead;
        let warning = Some((person.until, lead));
        if needs_warning && person.warned != warning {
            self.notify_of_expiry(&person);
            self.put(UserRecord { warned: warning, ..person });
        }
    }

    /// Sends the welcome, and links the identity at the provider with which the person asked to their new
    /// user.
    fn welcome(&mut self, person: UserRecord) {
        let Some(user) = self.settings.users.able_to_log_in(&person.user) else { return };
        if let Some(identity) = &person.identity
            && let Err(failure) = self.parts.credentials.link_identity(&user, identity)
        {
            tracing::warn!(
                "cannot link {} to their identity at the sign-in provider: {failure}",
                person.user
            );
        }
        self.send_welcome(&person);
        self.put(UserRecord { awaits_welcome: false, identity: None, ..person });
    }
}
