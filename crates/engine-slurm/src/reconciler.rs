//! Creating, updating and deleting Slurm's reservations, so that they match the bookings.
//!
//! The reconciler touches only reservations whose names it has on record. It records a name before it creates
//! the reservation.

use std::collections::BTreeMap;

use bookings::Occupancy;
use linux::threads::lock;
use model::{Booking, BookingId, Failure, GpuRef, Kind, SlurmReservation, Time};
use scheduler::BookingCalendar;
use slurm_driver::reservations::{self, Listing, Reservation, ReservationRole, ReservationSpec};
use store::StoreError;

use crate::reservation_records::{ReservationRecord, ReservationRecords};
use crate::state::EngineState;

/// The id in the record of a reservation that belongs to no booking any more.
const NO_BOOKING: BookingId = BookingId(0);

/// The result of reconciling one booking.
pub(crate) struct BookingOutcome {
    /// The reservation that is meant to hold the booking.
    pub reservation: SlurmReservation,
    /// Why that reservation is not in place, if it isn't.
    pub failure: Option<Failure>,
}

/// Makes one pass over the bookings, while the caller holds the lock on the records.
pub(crate) struct ReservationReconciler<'a> {
    engine: &'a EngineState,
    records: &'a mut ReservationRecords,
}

impl<'a> ReservationReconciler<'a> {
    pub fn new(engine: &'a EngineState, records: &'a mut ReservationRecords) -> Self {
        Self { engine, records }
    }

    /// Makes Slurm's reservations match the confirmed bookings. Returns the outcome for each booking that
    /// needs a reservation.
    pub fn reconcile(
        &mut self,
        calendar: &BookingCalendar,
        occupancy: &Occupancy,
    ) -> Result<BTreeMap<BookingId, BookingOutcome>, Failure> {
        let settings = self.engine.context.settings();
        let now = self.engine.context.now();
        let mut outcomes = BTreeMap::new();
        let Some(layout) = &settings.inventory.slurm else { return Ok(outcomes) };

        let bookings: Vec<_> = calendar
            .confirmed()
            .filter(|booking| !booking.is_over(now))
            .map(|booking| (booking, settings.site.node_named(&booking.node)))
            .filter(|(_, node)| node.reservation_mode().is_some())
            .collect();
        self.records.reserved_in_use.clear();
        if bookings.is_empty() && self.records.by_name.is_empty() {
            return Ok(outcomes);
        }
        let listing = self.engine.commands().reservations()?;
        self.forget_reused_names(&listing)?;

        let mut needed_names = Vec::new();
        for (booking, node) in bookings {
            let is_used_by_holder = |booked: &&GpuRef| {
                let job = settings.site.gpu(&booked.id).and_then(|gpu| occupancy.job_on(gpu));
                booking.is_active(now)
                    && job.is_some_and(|job| job.has_known_gpus() && booking.holder.includes(job.owner.uid))
            };
            let in_use: Vec<_> = booking.gpus.iter().filter(is_used_by_holder).collect();
            let specs = ReservationSpec::for_booking(booking, node, &layout.settings, &in_use);
            let mut name = String::new();
            let mut failure = None;
            for (role, spec) in &specs {
                name = self.choose_name(booking, *role, &listing);
                needed_names.push(name.clone());
                // The main reservation comes last, so that it gives up nothing that the other doesn't hold
                // yet.
                if failure.is_none() {
                    failure = refusal_of(self.ensure(&name, booking.id, *role, spec, listing.get(&name)))?;
                }
            }
            if failure.is_none() && specs.len() > 1 {
                let gpus = in_use.iter().map(|gpu| gpu.id.clone()).collect();
                self.records.reserved_in_use.insert(booking.id, gpus);
            }
            let reservation = SlurmReservation {
                mode: reservations::reservation_mode(booking, node, &layout.settings),
                name,
                limitation: reservations::guarantee_gap(booking, node, &layout.settings),
            };
            outcomes.insert(booking.id, BookingOutcome { reservation, failure });
        }
        self.remove_unneeded(&needed_names, &listing, now)?;
        Ok(outcomes)
    }

    /// Drops the records of ended reservations whose names someone else has since taken.
    fn forget_reused_names(&mut self, listing: &Listing) -> Result<(), Failure> {
        let is_reused = |name: &String, record: &ReservationRecord| {
            listing.get(name).is_some_and(|existing| existing.period.from >= record.until)
        };
        if self.records.by_name.iter().any(|(name, record)| is_reused(name, record)) {
            self.edit_records(|records| records.retain(|name, record| !is_reused(name, record)))?;
        }
        Ok(())
    }

    /// Removes Rota's reservations that no booking needs. A record is dropped once Slurm no longer lists its
    /// reservation.
    fn remove_unneeded(&mut self, needed: &[String], listing: &Listing, now: Time) -> Result<(), Failure> {
        let unneeded: Vec<String> =
            self.records.by_name.keys().filter(|name| !needed.contains(name)).cloned().collect();
        for name in unneeded {
            match listing.get(&name) {
                Some(existing) if existing.period.until > now => {
                    if let Some(refusal) = refusal_of(self.delete_or_end(&name))? {
                        self.engine.log_failure(&refusal);
                    }
                }
                // Slurm removes an ended reservation by itself, once the jobs in it have ended.
                Some(_) => {}
                None => self.forget(&name)?,
            }
        }
        Ok(())
    }

    /// Returns the name that the booking's reservation already has, or else the first name that is free.
    fn choose_name(&self, booking: &Booking, role: ReservationRole, listing: &Listing) -> String {
        let records = &self.records.by_name;
        let own = records.iter().find(|(_, record)| record.booking == booking.id && record.role == role);
        if let Some((name, _)) = own {
            return name.clone();
        }
        let given_name = if role == ReservationRole::Main { booking.name.clone() } else { None };
        let plain =
            format!("booking-{}{}", booking.id, if role == ReservationRole::InUse { "-in-use" } else { "" });
        let numbered = (2..).map(|number| format!("{plain}.{number}"));
        let mut candidates = given_name.into_iter().chain([plain.clone()]).chain(numbered);
        candidates.find(|name| !listing.contains_key(name) && !records.contains_key(name)).unwrap_or_default()
    }

    /// Makes the named reservation match `spec`. `existing` is what Slurm lists under that name. If the
    /// reservation's settings differ from the record, or from the spec, it is replaced.
    fn ensure(
        &mut self,
        name: &str,
        booking: BookingId,
        role: ReservationRole,
        spec: &ReservationSpec,
        existing: Option<&Reservation>,
    ) -> Result<(), Failure> {
        let commands = self.engine.commands();
        let now = self.engine.context.now();
        let has_right_settings = |existing: &Reservation| {
            self.records.by_name.get(name).is_some_and(|record| {
                record.requested == spec.settings
                    && record.listed.iter().all(|listed| *listed == existing.settings)
            })
        };
        match existing {
            Some(existing) if has_right_settings(existing) => {
                if spec.is_met_by(existing, now) {
                    return self.record_listed(name, Some(existing.settings.clone()), spec);
                }
                commands.scontrol(&spec.update(name, existing, now))?;
            }
            _ => {
                if existing.is_some() {
                    self.clear_for_replacement(name)?;
                }
                self.create(name, booking, role, spec, now)?;
                if role == ReservationRole::InUse {
                    // The reservation has only a placeholder so far, and gets its licences through an update.
                    return match commands.reservations()?.remove(name) {
                        Some(created) => self.ensure(name, booking, role, spec, Some(&created)),
                        None => Ok(()),
                    };
                }
            }
        }
        // The reservation is read back at once, so that a later change by hand can't pass for what was
        // requested.
        let listed = commands.reservations()?.remove(name).map(|reservation| reservation.settings);
        self.record_listed(name, listed, spec)
    }

    /// Deletes a reservation so that its name can be used again. If a job has started in it, the reservation
    /// is ended instead and this fails. The booking then gets another reservation in the next pass.
    fn clear_for_replacement(&mut self, name: &str) -> Result<(), Failure> {
        if self.delete_or_end(name)? == Removal::Deleted {
            return Ok(());
        }
        self.edit_records(|records| {
            if let Some(record) = records.get_mut(name) {
                record.booking = NO_BOOKING;
            }
        })?;
        self.engine.poll_timer.note_activity();
        Err(Failure::new(
            Kind::Busy,
            "Slurm does not have this booking right now; the booking is not lost, and Rota is adding it to \
             Slurm again",
        )
        .hint("try again in a few seconds"))
    }

    /// Records a reservation, and then creates it. The record stays unless Slurm has certainly refused.
    fn create(
        &mut self,
        name: &str,
        booking: BookingId,
        role: ReservationRole,
        spec: &ReservationSpec,
        now: Time,
    ) -> Result<(), Failure> {
        let requested = spec.settings.clone();
        let record = ReservationRecord { booking, role, requested, listed: None, until: spec.period.until };
        self.edit_records(|records| {
            records.insert(name.into(), record);
        })?;
        let arguments = if role == ReservationRole::InUse {
            spec.with_placeholder_licence().create(name, now)
        } else {
            spec.create(name, now)
        };
        if let Err(failure) = self.engine.commands().scontrol(&arguments) {
            if failure.kind != Kind::OutcomeUnknown {
                self.forget(name)?;
            }
            return Err(failure);
        }
        Ok(())
    }

    /// Deletes a reservation. Slurm refuses that if a job has started in it, and then it is ended instead.
    fn delete_or_end(&self, name: &str) -> Result<Removal, Failure> {
        let commands = self.engine.commands();
        if refusal_of(commands.scontrol(&reservations::delete(name)))?.is_none() {
            return Ok(Removal::Deleted);
        }
        commands.scontrol(&reservations::end(name))?;
        Ok(Removal::Ended)
    }

    /// Stores how Slurm lists a reservation's settings, and when the reservation ends, if either has changed.
    fn record_listed(
        &mut self,
        name: &str,
        listed: Option<String>,
        spec: &ReservationSpec,
    ) -> Result<(), Failure> {
        let until = spec.period.until;
        if self
            .records
            .by_name
            .get(name)
            .is_some_and(|record| record.listed == listed && record.until == until)
        {
            return Ok(());
        }
        self.edit_records(|records| {
            if let Some(record) = records.get_mut(name) {
                record.listed = listed;
                record.until = until;
            }
        })
    }

    fn forget(&mut self, name: &str) -> Result<(), Failure> {
        self.edit_records(|records| {
            records.remove(name);
        })
    }

    fn edit_records(
        &mut self,
        edit: impl FnOnce(&mut BTreeMap<String, ReservationRecord>),
    ) -> Result<(), Failure> {
        self.records.edit(&lock(&self.engine.mirror).store, edit).map_err(StoreError::failure)
    }
}

/// How a reservation was removed. An ended reservation keeps its name until its jobs have ended.
#[derive(PartialEq)]
enum Removal {
    Deleted,
    Ended,
}

/// Returns Slurm's refusal as a value, because it concerns only one reservation. A lack of any answer stays
/// an error and ends the pass, because every further command would wait just as long.
fn refusal_of<T>(result: Result<T, Failure>) -> Result<Option<Failure>, Failure> {
    match result {
        Err(failure) if failure.is_unanswered() => Err(failure),
        result => Ok(result.err()),
    }
}
