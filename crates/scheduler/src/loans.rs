//! Tracks what is really free at present, with borrowers counted, and decides which borrowers must leave.
//!
//! Borrowers are not on the timeline. If the timeline allows a start and a borrower is in its way, the start
//! waits for that borrower to leave.

use model::{Booking, JobId, Span};

use crate::Snapshot;
use crate::gpu_set::GpuSet;
use crate::resources::Resources;
use crate::room::{self, Cost, Occupant};

/// What the running jobs leave free at present, and what the borrowers among them hold.
pub(crate) struct Loans<'a> {
    /// What no job has.
    pub idle: Resources,
    /// What will be idle once the borrowers that are leaving have left.
    idle_soon: Resources,
    /// The borrowers that may stay.
    staying: Vec<Occupant<'a>>,
    /// The GPUs that borrowers have.
    pub borrowed: GpuSet,
    /// The borrowers that this pass tells to leave.
    pub reclaims: Vec<JobId>,
}

impl<'a> Loans<'a> {
    /// `shared` are the CPUs that jobs in bookings may use beyond those that the machine has.
    pub fn new(snapshot: &Snapshot<'a>, shared: Resources) -> Self {
        let all = Resources::all(&snapshot.site.node).with(shared);
        let idle = snapshot.running.iter().fold(all, |idle, job| idle.without(snapshot.held_by(job)));
        let mut loans = Self {
            idle,
            idle_soon: idle,
            staying: Vec::new(),
            borrowed: GpuSet::default(),
            reclaims: Vec::new(),
        };
        for job in snapshot.running.iter().copied().filter(|job| job.is_borrower()) {
            let held = snapshot.held_by(job);
            loans.borrowed = loans.borrowed | held.gpus;
            match job.run().and_then(|run| run.stopping) {
                Some(_) => loans.idle_soon = loans.idle_soon.with(held),
                None => {
                    let cost = Cost { lost_work: job.elapsed(snapshot.now()), ..Cost::default() };
                    loans.staying.push(Occupant { job, frees: held, needs: Resources::default(), cost });
                }
            }
        }
        loans
    }

    /// Returns what is idle or only borrowed.
    pub fn idle_or_borrowed(&self) -> Resources {
        self.staying.iter().fold(self.idle_soon, |free, borrower| free.with(borrower.frees))
    }

    /// Tells every borrower on these GPUs to leave.
    pub fn reclaim_gpus(&mut self, gpus: GpuSet) {
        self.reclaim(|borrower| !(borrower.frees.gpus & gpus).is_empty());
    }

    /// Sets `wanted` aside, and tells the borrowers that are in its way to leave. Returns whether it is free
    /// already.
    pub fn take(&mut self, wanted: Resources) -> bool {
        let is_free = self.idle.covers(wanted);
        self.reclaim_gpus(wanted.gpus);
        if !self.idle_soon.covers(wanted) {
            let leaving = room::cheapest(self.staying.clone(), self.idle_soon, |free| free.covers(wanted));
            let is_among = |chosen: &Vec<Occupant>, id| chosen.iter().any(|other| other.job.id == id);
            self.reclaim(|borrower| leaving.as_ref().is_none_or(|chosen| is_among(chosen, borrower.job.id)));
        }
        self.idle = self.idle.without(wanted);
        self.idle_soon = self.idle_soon.without(wanted);
        is_free
    }

    /// Tells the borrowers that `must_leave` picks out to leave.
    fn reclaim(&mut self, must_leave: impl Fn(&Occupant) -> bool) {
        for borrower in self.staying.extract_if(.., |borrower| must_leave(borrower)) {
            self.idle_soon = self.idle_soon.with(borrower.frees);
            self.reclaims.push(borrower.job.id);
        }
    }
}

/// Returns the GPUs on which no borrower may be. These are the GPUs of bookings that begin within `lead`, and
/// those of bookings under way that are not `lent`.
pub(crate) fn recalled_gpus<'a>(
    snapshot: &Snapshot,
    bookings: impl Iterator<Item = &'a Booking>,
    lent: GpuSet,
    lead: Span,
) -> GpuSet {
    let near = bookings
        .filter(|booking| booking.period.from <= snapshot.now() + lead && !booking.is_over(snapshot.now()));
    near.fold(GpuSet::default(), |all, booking| {
        let gpus = Resources::booked(&snapshot.site.node, booking).gpus;
        all | if booking.is_active(snapshot.now()) { gpus - lent } else { gpus }
    })
}
