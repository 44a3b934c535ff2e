//! Choosing the machine for a batch job, at a site where some machines run jobs only inside bookings.
//!
//! In order, a job goes to the machine that it names, to its owner's booking on the machine where it was
//! typed, to the site's queue if that has its GPUs and its files, or else to another of its owner's bookings.

use linux::folder_identity::FolderIdentity;
use model::text::join;
use model::{Booking, Failure, JobMode, Kind, Node, Site, Span, Submission, TimeRequest, UnixUser};
use protocol::{BookingBatch, BookingSpec, HolderSpec, Reply};

use crate::requests::connection::{Connection, RequestError};

/// Where a job is to run.
enum Route {
    /// The request stays as it is.
    Unchanged,
    /// The job runs in its owner's booking on this machine.
    Booked(String),
    /// The job could run only in a new booking on one of these machines, for this reason.
    NeedsBooking { machines: Vec<Node>, why: String },
}

impl Connection<'_> {
    /// Names the job's machine in its request, if the job is to run in a booking. Returns the notes for the
    /// submitter.
    pub fn route_job(&self, submission: &mut Submission) -> Result<Vec<String>, Failure> {
        let site = &self.service.context.settings().site;
        if !is_routed(site, submission) {
            return Ok(Vec::new());
        }
        let owner = self.caller.person()?;
        match self.choose_route(site, &owner, submission, |_| true) {
            Route::Unchanged => {}
            Route::Booked(machine) => submission.spec.request.nodes = vec![machine],
            Route::NeedsBooking { machines, why } => {
                return Err(self.offer_booking(submission, &machines, &why));
            }
        }
        let node = site.node_outside_queue(&submission.spec.request.nodes);
        self.check_dependencies_are_on(node, submission)?;
        match node {
            Some(node) => self.check_folder(node, &owner, submission),
            // Slurm's nodes must share the homes, and Slurm chooses among them.
            None if self.service.engines.capabilities().spans_machines => Ok(Vec::new()),
            None => self.check_folder(&site.node, &owner, submission),
        }
    }

    /// Makes the booking that the job needs, if it needs one.
    pub fn book_for_job(&self, submission: Submission) -> Result<Reply, RequestError> {
        let site = &self.service.context.settings().site;
        let route = is_routed(site, &submission).then_some(self.caller.person()?);
        // A booking that is still to come, or about to end, is no reason not to book for this job.
        let now = self.service.context.now();
        let length = match submission.spec.request.time {
            Some(TimeRequest::Limit(limit)) => limit,
            _ => Span::ZERO,
        };
        let holds_it_now = |booking: &Booking| booking.is_active(now) && now + length <= booking.period.until;
        let made = match route.map(|owner| self.choose_route(site, &owner, &submission, holds_it_now)) {
            Some(Route::NeedsBooking { machines, .. }) => {
                vec![self.book_first_of(&machines, &submission, false)?]
            }
            _ => Vec::new(),
        };
        Ok(Reply::Bookings(made))
    }

    /// Chooses where the job runs. Of its owner's bookings, it considers only those that `counts` accepts.
    fn choose_route(
        &self,
        site: &Site,
        owner: &UnixUser,
        submission: &Submission,
        counts: impl Fn(&Booking) -> bool,
    ) -> Route {
        let request = &submission.spec.request;
        let here = self.callers_machine();
        let occupancy = self.service.bookings.occupancy();
        let now = self.service.context.now();
        let first_booking = |node: &Node| -> Option<&Booking> {
            scheduler::suitable_bookings(&occupancy.bookings, node, owner.uid, request, now)
                .into_iter()
                .find(|booking| counts(booking))
        };
        let (mut bookable, in_queue): (Vec<&Node>, Vec<&Node>) = site
            .nodes()
            .filter(|node| scheduler::can_run_on(node, request))
            .partition(|node| site.needs_booking(node));
        let needs_booking = |machines: Vec<&Node>, why| Route::NeedsBooking {
            machines: machines.into_iter().cloned().collect(),
            why,
        };

        if !request.nodes.is_empty() {
            bookable.retain(|node| request.nodes.iter().all(|name| node.has_name(name)));
            return match bookable.first() {
                Some(node) if first_booking(node).is_none() && request.reservation.is_none() => {
                    let why = format!(
                        "jobs on {} need a booking, and you have no booking there that fits this job",
                        node.name
                    );
                    needs_booking(bookable, why)
                }
                _ => Route::Unchanged,
            };
        }
        bookable.retain(|node| !request.excluded_nodes.iter().any(|name| node.has_name(name)));
        let mut booked: Vec<&Booking> = bookable.iter().filter_map(|node| first_booking(node)).collect();
        booked.sort_by_key(|booking| (booking.period.from.max(now), booking.node != here));
        if request.reservation.is_some() {
            return booked.first().map_or(Route::Unchanged, |booking| Route::Booked(booking.node.clone()));
        }
        let is_held_here = booked.iter().any(|booking| booking.node == here && booking.is_active(now));
        if is_held_here && request.partitions.is_empty() {
            return Route::Booked(here);
        }
        if bookable.is_empty() || (!request.partitions.is_empty() && !in_queue.is_empty()) {
            return Route::Unchanged;
        }

        // If the job could run where it was typed, it goes to no machine that has other files.
        let can_run_here = bookable.iter().chain(&in_queue).any(|node| node.name == here);
        let has_its_files =
            |machine: &str| !can_run_here || !self.are_folders_different(machine, owner, submission);
        if !in_queue.is_empty() && has_its_files(&site.node.name) {
            return Route::Unchanged;
        }
        if let Some(booking) = booked.iter().find(|booking| has_its_files(&booking.node)) {
            return Route::Booked(booking.node.clone());
        }
        bookable.retain(|node| has_its_files(&node.name));
        bookable.sort_by_key(|node| node.name != here);
        let folder = &submission.spec.work_dir;
        let why = if !in_queue.is_empty() {
            format!(
                "the folder {folder} exists only on {here}, where jobs need a booking, and you have no \
                 booking that fits this job"
            )
        } else if site.only_in_bookings {
            "jobs need a booking here, and you have no booking that fits this job".into()
        } else {
            let machines = join(bookable.iter().map(|node| &node.name), " and ");
            format!("the resources that the job asks for are only on {machines}, where jobs need a booking")
        };
        needs_booking(bookable, why)
    }

    /// Returns whether the job's folder on this machine is certainly not the one on the caller's machine.
    fn are_folders_different(&self, machine: &str, owner: &UnixUser, submission: &Submission) -> bool {
        self.compare_folders(machine, owner, submission)
            .is_some_and(|(here, there)| here.differs_from(&there))
    }

    /// Returns what the caller's machine and this other machine find at the job's folder, if both say.
    fn compare_folders(
        &self,
        machine: &str,
        owner: &UnixUser,
        submission: &Submission,
    ) -> Option<(FolderIdentity, FolderIdentity)> {
        let here = self.callers_machine();
        let folder_on =
            |name| self.identify_folder(name, owner, Some(submission.spec.work_dir.clone().into())).ok();
        if here == machine { None } else { folder_on(&here).zip(folder_on(machine)) }
    }

    /// Refuses a job whose folder is missing on its machine. If another folder has that path there, it
    /// returns a note.
    fn check_folder(
        &self,
        node: &Node,
        owner: &UnixUser,
        submission: &Submission,
    ) -> Result<Vec<String>, Failure> {
        let (here, there, folder) = (self.callers_machine(), &node.name, &submission.spec.work_dir);
        match self.compare_folders(there, owner, submission) {
            Some((_, FolderIdentity::Missing)) => {
                let message = format!("the job would run on {there}, which has no folder {folder}");
                let quoted = textfile::shell::quote(folder);
                Err(Failure::new(Kind::Input, message).hint(format!(
                    "copy the folder there first: rsync -a --mkpath {quoted}/ {}:{quoted}/",
                    node.host
                )))
            }
            Some((own, other)) if own != FolderIdentity::Missing && own.differs_from(&other) => {
                Ok(vec![format!(
                    "the job runs on {there}, so it uses the files in {folder} on that machine, not the \
                     files on {here}"
                )])
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Refuses a dependency on a job in another queue. `node` is the job's node, or `None` for the site's
    /// queue.
    fn check_dependencies_are_on(&self, node: Option<&Node>, submission: &Submission) -> Result<(), Failure> {
        let terms = submission.spec.dependencies.terms.iter();
        let ids = Vec::from_iter(terms.filter_map(|term| Some(term.condition.target()?.id)));
        let awaited = self.service.history.jobs(&ids).map_err(store::StoreError::failure)?;
        let own = node.map(|node| node.name.as_str());
        let Some(other) = awaited.iter().find(|job| job.booked_node() != own && self.caller.sees(job)) else {
            return Ok(());
        };
        let place = |node: Option<&str>| node.map_or("in the main queue".into(), |name| format!("on {name}"));
        let id = other.submission_id();
        let message = format!(
            "job {id} is {}, so a job {} can't depend on it: the two jobs would be in separate queues",
            place(other.booked_node()),
            place(own)
        );
        Err(Failure::new(Kind::Dependency, message).hint(format!(
            "run both jobs on the same machine with --node, or put `rota wait {id} &&` before your command"
        )))
    }

    /// Returns the refusal of a job that needs a booking, which says what could be booked.
    fn offer_booking(&self, submission: &Submission, machines: &[Node], why: &str) -> Failure {
        let clock = self.service.context.settings().wall_clock(self.service.context.now());
        let hint = match self.book_first_of(machines, submission, true) {
            Ok(free) => format!(
                "{} on {} is free: to book it for the job until {}, add --book to `rota run`",
                free.describe_resources(),
                free.node,
                clock.format_time(free.period.until)
            ),
            Err(refusal) => format!(
                "you can't book on {} now: {}\nrun `rota bookings` to see when the GPUs are free",
                if let [only] = machines { only.name.as_str() } else { "any suitable machine" },
                refusal.message
            ),
        };
        Failure::new(Kind::Resources, why).hint(hint)
    }

    /// Books for the job on the first of the machines that has room, beginning with the smallest GPUs.
    fn book_first_of(
        &self,
        machines: &[Node],
        submission: &Submission,
        dry_run: bool,
    ) -> Result<Booking, Failure> {
        let settings = self.service.context.settings();
        let clock = settings.wall_clock(self.service.context.now());
        let mut machines = Vec::from_iter(machines);
        machines.sort_by_key(|node| node.gpus.iter().map(|gpu| gpu.memory).min());
        let mut first_refusal = None;
        for node in machines {
            let (period, resources) = scheduler::booking_for(submission, node, &settings.site, &clock)?;
            let spec = BookingSpec {
                account: submission.spec.request.account.clone(),
                holder: HolderSpec::Caller,
                period,
                resources,
                name: None,
                note: String::new(),
                origin: None,
            };
            let batch = BookingBatch { bookings: vec![spec], dry_run, ..BookingBatch::default() };
            match self.service.bookings.book(&self.caller, &batch)?.remove(0) {
                Ok(booking) => return Ok(booking),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        Err(first_refusal.unwrap_or_else(|| {
            Failure::new(
                Kind::Resources,
                "this job needs a booking, and Rota could not book any machine for the job",
            )
            .hint("run `rota bookings` to see when the GPUs are free, and `rota book` to book them")
        }))
    }
}

/// Returns whether there is a choice of machine for the job. A shell or an app has had its machine chosen
/// already, and the client of `srun` must be on the job's machine.
fn is_routed(site: &Site, submission: &Submission) -> bool {
    submission.spec.mode == JobMode::Batch
        && (site.only_in_bookings || site.other_nodes.iter().any(|node| site.is_outside_queue(node)))
}
