//! Removes from replies what a caller may not see of other people.
//!
//! Rota asks Slurm as root, so Rota itself has to apply Slurm's `PrivateData` setting.

use model::{
    Booking, ClusterStatus, Failure, FairShareUsage, GuardView, Holder, JobView, Kind, LimitScope, Site,
    Stray, Time, Uid, UserRef,
};

use crate::caller::Caller;
use crate::permissions::Permission;

/// The name that is shown for a person whom the caller may not know of.
const SOMEONE: &str = "someone";

impl Caller {
    /// Removes the job's command line, unless the caller may inspect the job.
    pub fn redact(&self, view: &mut JobView) {
        if self.check(Permission::Inspect(&view.job)).is_err() {
            view.job.spec_mut().submit_line.clear();
        }
    }

    /// Removes what the caller may not see from the site's status. If other people's jobs are hidden,
    /// `own_waiting` is called to count the caller's own waiting jobs.
    pub fn redact_cluster(
        &self,
        cluster: &mut ClusterStatus,
        own_waiting: impl FnOnce() -> Result<u64, Failure>,
    ) -> Result<(), Failure> {
        if self.hidden().jobs {
            cluster.running.retain(|view| self.sees(&view.job));
            cluster.waiting = own_waiting()?;
        }
        for view in &mut cluster.running {
            self.redact(view);
        }
        for booking in &mut cluster.bookings {
            self.redact_booking(booking);
        }
        self.redact_readings(&mut cluster.guard);
        for machine in cluster.machines.values_mut() {
            self.redact_readings(&mut machine.guard);
        }
        if self.hidden().machines {
            cluster.closed = None;
            cluster.load = None;
            cluster.free_memory = None;
            cluster.outages.clear();
            for machine in cluster.machines.values_mut() {
                machine.closed = None;
            }
        }
        Ok(())
    }

    /// Removes other people's memberships, shares and limits from Slurm's accounts. slurmdbd may keep those
    /// private.
    pub fn redact_accounts(&self, site: &mut Site) {
        if self.is_administrator || self.uid == Uid::ROOT {
            return;
        }
        let own = self.users.name_of(self.uid).unwrap_or_default().to_lowercase();
        for account in &mut site.accounts {
            account.users.retain(|user| user.eq_ignore_ascii_case(&own));
        }
        site.default_accounts.retain(|user, _| *user == own);
        site.policy.shares.retain(|user, _| *user == own);
        let own_accounts = Vec::from_iter(site.accounts_of(&own).map(String::from));
        site.policy.limits.retain(|limit| match &limit.scope {
            LimitScope::User(user) => *user == own,
            LimitScope::Account(account) => own_accounts.contains(account),
            LimitScope::Everyone | LimitScope::Partition(_) | LimitScope::Qos(_) => true,
        });
    }

    /// Removes other people's command lines from the GPU readings. If jobs are hidden, it removes their
    /// processes, and if machines are hidden, it removes every GPU that is left without a process.
    fn redact_readings(&self, guard: &mut GuardView) {
        let hidden = self.hidden();
        for processes in guard.readings.iter_mut().filter_map(|reading| reading.processes.as_mut()) {
            processes.retain(|process| !hidden.jobs || process.owner.uid == self.uid);
            for process in processes {
                if self.check(Permission::InspectProcesses(process.owner.uid)).is_err() {
                    process.command.clone_from(&process.program);
                }
            }
        }
        if hidden.machines {
            guard.readings.retain(|reading| reading.processes.as_ref().is_some_and(|own| !own.is_empty()));
        }
    }

    /// Makes someone else's booking anonymous, if bookings are hidden. The calendar still shows that the time
    /// is taken, but not by whom or for what.
    pub fn redact_booking(&self, booking: &mut Booking) {
        self.make_anonymous(booking, self.hidden().bookings);
    }

    /// Does the same as [`Self::redact_booking`], for a booking that may be over.
    pub fn redact_booking_at(&self, booking: &mut Booking, now: Time) {
        self.make_anonymous(booking, self.hidden().bookings || (self.hidden().past && booking.is_over(now)));
    }

    /// Removes other people's recent use, if usage is hidden.
    pub fn redact_recent_usage(&self, usage: &mut Vec<FairShareUsage>) {
        if self.hidden().usage {
            let own = self.users.name_of(self.uid);
            usage.retain(|row| Some(&row.user) == own.as_ref());
        }
    }

    fn make_anonymous(&self, booking: &mut Booking, is_hidden: bool) {
        let is_callers = booking.holder.includes(self.uid) || booking.created_by.uid == self.uid;
        // Only the daemon needs to know which groups and accounts someone else is in.
        if let Holder::Person(_, groups) = &mut booking.holder
            && !is_callers
        {
            groups.clear();
        }
        if !is_hidden || is_callers || booking.holder == Holder::Maintenance {
            return;
        }
        let someone = UserRef { uid: Uid(u32::MAX), name: SOMEONE.into() };
        booking.holder = Holder::Person(someone.clone(), Vec::new());
        booking.created_by = someone;
        booking.account.clear();
        booking.name = None;
        booking.origin = None;
        booking.slurm_reservation = None;
        booking.note.clear();
    }

    /// Hides which job or booking the stray has displaced, if jobs or bookings are hidden.
    pub fn redact_stray(&self, stray: &mut Stray) {
        if stray.displaced.is_some() && (self.hidden().jobs || self.hidden().bookings) {
            stray.displaced = Some(format!("{SOMEONE} else's work"));
        }
    }

    /// Hides which job or booking is in the way of a refused booking, if jobs or bookings are hidden.
    pub fn redact_conflict(&self, failure: Failure) -> Failure {
        if failure.kind == Kind::Conflict && (self.hidden().jobs || self.hidden().bookings) {
            return Failure {
                message: "what you asked for is not free for the whole time".into(),
                ..failure
            };
        }
        failure
    }
}
