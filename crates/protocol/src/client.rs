//! A blocking client of the daemon.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use model::text::join;
use model::{
    AuditRecord, Booking, BookingId, Capabilities, ClusterStatus, Delivery, Explanation, Failure,
    FairShareUsage, JobId, JobRef, JobView, Kind, Notice, OrFail, Period, Profile, Program, Stray,
    Submission, Time, Uid, UsageKey, UsageTotals,
};

use crate::{
    BookingBatch, BookingChange, Envelope, HealthReport, JobAction, JobFile, JobQuery, JobScope, JobSearch,
    Lineage, LogFile, MessageStream, PROTOCOL_VERSION, Reply, Request, SubmitReceipt, app, liveness,
    machines, metrics, people, portal, socket,
};

/// A connection to the daemon, with one method for each request.
pub struct Client {
    wire: MessageStream,
    path: PathBuf,
    /// How long a daemon that is alive may take to answer the current request.
    timeout: Option<Duration>,
}

/// Extracts the value from the only kind of reply that a request can have, and fails on any other kind.
macro_rules! expect {
    ($reply:expr, $pattern:pat => $value:expr) => {
        match $reply? {
            $pattern => Ok($value),
            _ => Err(Failure::new(Kind::System, "the Rota daemon sent an unexpected answer")
                .hint("check that this command and the daemon are the same version; if so, this is a bug")),
        }
    };
}

fn means_no_daemon(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::NotFound | ErrorKind::ConnectionRefused)
}

fn no_daemon_at(place: impl std::fmt::Display) -> String {
    format!("no Rota daemon is running at {place}")
}

impl Client {
    /// Connects to `ROTA_SOCKET`, or else to the system's daemon, or else to the user's own.
    pub fn connect() -> Result<Self, Failure> {
        let (mut unused_paths, mut problems) = (Vec::new(), Vec::new());
        for path in socket::candidates() {
            match Self::connect_to(&path) {
                Ok(client) => return Ok(client),
                Err(failure) if failure.io_kind().is_some_and(means_no_daemon) => unused_paths.push(path),
                Err(failure) => problems.push(failure.message),
            }
        }
        if !unused_paths.is_empty() {
            problems.insert(0, no_daemon_at(join(unused_paths.iter().map(|path| path.display()), " or ")));
        }
        let message = problems.join("; ");
        Err(Failure::new(Kind::Unreachable, message).hint(crate::no_daemon::how_to_reach_a_daemon()))
    }

    /// Connects to the daemon whose socket is at `path`.
    pub fn connect_to(path: &Path) -> Result<Self, Failure> {
        let wire = liveness::open(path).map_err(|error| {
            let message = match error.kind() {
                kind if means_no_daemon(kind) => no_daemon_at(path.display()),
                ErrorKind::WouldBlock => {
                    format!("the Rota daemon at {} is not accepting connections", path.display())
                }
                _ => format!("cannot use {}: {error}", path.display()),
            };
            Failure::new(Kind::Unreachable, message).caused_by(error)
        })?;
        Ok(Self { wire, path: path.into(), timeout: None })
    }

    pub fn cluster(&mut self) -> Result<ClusterStatus, Failure> {
        expect!(self.call(Request::Cluster), Reply::Cluster(cluster) => *cluster)
    }

    /// Returns the state of the site, with at least the named machines. See [`Request::Overview`].
    pub fn overview(&mut self, machines: Vec<String>) -> Result<ClusterStatus, Failure> {
        expect!(self.call(Request::Overview(machines)), Reply::Cluster(cluster) => *cluster)
    }

    /// Returns the site's settings, for a caller that shows no machine. See [`Request::Outline`].
    pub fn outline(&mut self) -> Result<ClusterStatus, Failure> {
        expect!(self.call(Request::Outline), Reply::Cluster(cluster) => *cluster)
    }

    /// Has the daemon import the jobs of a period from Slurm's accounting.
    pub fn import_history(&mut self, period: Period) -> Result<crate::ImportedJobs, Failure> {
        expect!(self.call(Request::ImportHistory(period)), Reply::Imported(imported) => imported)
    }

    pub fn abilities(&mut self) -> Result<Capabilities, Failure> {
        self.send(Request::Abilities)?;
        self.receive_abilities()
    }

    /// Sends the request and returns at once, with a function that waits for the reply.
    pub fn ask_abilities(mut self) -> impl FnOnce() -> Result<Capabilities, Failure> {
        let sent = self.send(Request::Abilities);
        move || {
            sent?;
            self.receive_abilities()
        }
    }

    fn receive_abilities(&mut self) -> Result<Capabilities, Failure> {
        expect!(self.reply(), Reply::Abilities(abilities) => abilities)
    }

    pub fn health(&mut self) -> Result<HealthReport, Failure> {
        expect!(self.call(Request::Health), Reply::Health(report) => report)
    }

    /// Returns the folder in which the daemon keeps its state.
    pub fn state_folder(&mut self) -> Result<PathBuf, Failure> {
        expect!(self.call(Request::StateFolder), Reply::Path(path) => path)
    }

    /// Returns the address of an app on another machine, once the app answers.
    pub fn app_address(&mut self, job: JobId) -> Result<Option<app::AppAddress>, Failure> {
        expect!(self.call(Request::AppAddress(job)), Reply::AppAddress(address) => address)
    }

    /// Opens a connection, through the daemon, to an app on another machine.
    pub fn connect_to_app(&mut self, job: JobId) -> Result<UnixStream, Failure> {
        self.execute(Request::ConnectToApp(job))?;
        self.wire.take_descriptor().map(UnixStream::from).or_cannot(|| "receive a connection to the app")
    }

    /// Lists the apps that the caller has shared, and those that others have shared with the caller.
    pub fn app_shares(&mut self) -> Result<Vec<app::AppShare>, Failure> {
        expect!(self.call(Request::AppShares), Reply::AppShares(shares) => shares)
    }

    /// Sends a request about machines, and passes each line of progress to `progress`.
    pub fn machines(
        &mut self,
        request: machines::MachinesRequest,
        mut progress: impl FnMut(String),
    ) -> Result<machines::MachinesReply, Failure> {
        self.send(Request::Machines(request))?;
        loop {
            match expect!(self.reply(), Reply::Machines(answer) => answer)? {
                machines::MachinesReply::Progress(line) => progress(line),
                answer => return Ok(answer),
            }
        }
    }

    /// Sends a request about people, and passes each line of progress to `progress`.
    pub fn people(
        &mut self,
        request: people::PeopleRequest,
        mut progress: impl FnMut(String),
    ) -> Result<people::PeopleReply, Failure> {
        self.send(Request::People(request))?;
        loop {
            match expect!(self.reply(), Reply::People(answer) => *answer)? {
                people::PeopleReply::Progress(line) => progress(line),
                answer => return Ok(answer),
            }
        }
    }

    /// Sends a request that changes people's access, and returns what was done.
    pub fn change_people(
        &mut self,
        request: people::PeopleRequest,
        progress: impl FnMut(String),
    ) -> Result<people::ChangeOutcome, Failure> {
        expect!(self.people(request, progress), people::PeopleReply::Done(outcome) => outcome)
    }

    /// Passes all that Rota holds on a person, or on the caller, to `on_records`: a page at a time, each with
    /// the name of its part.
    pub fn export_person(
        &mut self,
        who: Option<String>,
        mut on_records: impl FnMut(String, Vec<serde_json::Value>),
    ) -> Result<people::ChangeOutcome, Failure> {
        self.send(Request::People(people::PeopleRequest::Export(who)))?;
        loop {
            match expect!(self.reply(), Reply::People(answer) => *answer)? {
                people::PeopleReply::Exported { part, records } => on_records(part, records),
                answer => {
                    return expect!(Ok::<_, Failure>(answer), people::PeopleReply::Done(outcome) => outcome);
                }
            }
        }
    }

    /// Lists the caller and the people whom the caller is responsible for.
    pub fn list_people(&mut self) -> Result<people::PeopleList, Failure> {
        expect!(self.people(people::PeopleRequest::List, drop), people::PeopleReply::People(list) => list)
    }

    pub fn search_people(&mut self, text: &str) -> Result<people::PeopleList, Failure> {
        let request = people::PeopleRequest::Search(text.into());
        expect!(self.people(request, drop), people::PeopleReply::People(list) => list)
    }

    /// Returns the form that a newcomer with this ticket fills in. Without a ticket, the form is the
    /// caller's.
    pub fn application_form(&mut self, ticket: Option<String>) -> Result<people::ApplicationForm, Failure> {
        let reply = self.people(people::PeopleRequest::Ticket(ticket), drop);
        expect!(reply, people::PeopleReply::Form(form) => form)
    }

    /// Changes the SSH keys of `user`, or else of the caller, and returns the keys as they then are.
    pub fn keys(
        &mut self,
        user: Option<String>,
        change: people::KeyChange,
    ) -> Result<people::Keyring, Failure> {
        let reply = self.people(people::PeopleRequest::Keys(user, change), drop);
        expect!(reply, people::PeopleReply::Keys(keyring) => keyring)
    }

    /// Returns what the caller should be told at login.
    pub fn motd(&mut self) -> Result<people::Motd, Failure> {
        expect!(self.people(people::PeopleRequest::Motd, drop), people::PeopleReply::Motd(motd) => motd)
    }

    /// Submits a job, and returns once the job is on disk.
    pub fn submit(&mut self, submission: Submission) -> Result<SubmitReceipt, Failure> {
        expect!(self.call(Request::Submit(submission.into())), Reply::Accepted(receipt) => *receipt)
    }

    /// Returns what a submission would get and when it would start, without queueing it.
    pub fn dry_run(&mut self, submission: Submission) -> Result<SubmitReceipt, Failure> {
        expect!(self.call(Request::DryRun(submission.into())), Reply::Accepted(receipt) => *receipt)
    }

    pub fn jobs(&mut self, query: JobQuery) -> Result<Vec<JobView>, Failure> {
        self.list(Request::Jobs(query))
    }

    /// Returns the id of the caller's latest submission, if they have one.
    pub fn latest_job(&mut self) -> Result<Option<JobId>, Failure> {
        expect!(self.call(Request::LatestJob), Reply::JobIds(ids) => ids.first().copied())
    }

    /// Returns all the records of the job's first submission and of its retries.
    pub fn lineage(&mut self, job: JobId) -> Result<Lineage, Failure> {
        let ids = expect!(self.call(Request::Lineage(job)), Reply::JobIds(ids) => ids)?;
        let jobs = ids.into_iter().map(JobRef::from).collect();
        self.jobs(JobQuery { scope: JobScope::ALL_TIME, jobs, ..JobQuery::default() }).map(Lineage::new)
    }

    /// Returns one page of an array's tasks, or `None` if the id is not that of an array.
    pub fn array_page(&mut self, query: crate::ArrayQuery) -> Result<Option<model::ArrayPage>, Failure> {
        expect!(self.call(Request::ArrayPage(query)), Reply::ArrayPage(page) => page)
    }

    /// Returns the records of the tasks on a page, in the order of the tasks.
    pub fn records_of_page(&mut self, page: &model::ArrayPage) -> Result<Vec<JobView>, Failure> {
        if page.tasks.is_empty() {
            return Ok(Vec::new());
        }
        let query = JobQuery { scope: JobScope::ALL_TIME, jobs: page.references(), ..JobQuery::default() };
        let mut records = self.jobs(query)?;
        records.sort_by_cached_key(|view| view.job.array.as_ref().and_then(|array| array.indices().first()));
        Ok(records)
    }

    /// Passes each page of jobs to `on_page` as it arrives, so that a long list is never held in memory
    /// whole.
    pub fn pages_of_jobs(
        &mut self,
        query: JobQuery,
        on_page: impl FnMut(Vec<JobView>),
    ) -> Result<(), Failure> {
        self.pages(Request::Jobs(query), on_page)
    }

    fn list(&mut self, request: Request) -> Result<Vec<JobView>, Failure> {
        let mut jobs = Vec::new();
        self.pages(request, |page| jobs.extend(page))?;
        Ok(jobs)
    }

    fn pages(&mut self, request: Request, mut on_page: impl FnMut(Vec<JobView>)) -> Result<(), Failure> {
        self.send(request)?;
        loop {
            let (page, more) = expect!(self.reply(), Reply::Jobs { page, more } => (page, more))?;
            on_page(page);
            if !more {
                return Ok(());
            }
        }
    }

    /// Applies `action` to the jobs, and returns the jobs on which it failed.
    pub fn control(
        &mut self,
        jobs: Vec<JobRef>,
        action: JobAction,
    ) -> Result<Vec<(JobRef, Failure)>, Failure> {
        expect!(self.call(Request::Control(jobs, action)), Reply::Controlled(failures) => failures)
    }

    pub fn program(&mut self, job: JobId) -> Result<Program, Failure> {
        expect!(self.call(Request::Program(job)), Reply::Program(program) => program)
    }

    /// Returns the path of the socket of a running job's supervisor.
    pub fn supervisor_socket(&mut self, job: JobId) -> Result<PathBuf, Failure> {
        expect!(self.call(Request::SupervisorSocket(job)), Reply::Path(path) => path)
    }

    /// Fails unless the caller may look inside the job.
    pub fn check_access(&mut self, job: JobId) -> Result<(), Failure> {
        // Asking for the supervisor's socket is the cheapest request that makes this check.
        match self.supervisor_socket(job) {
            Err(failure) if failure.kind != Kind::Unsupported => Err(failure),
            _ => Ok(()),
        }
    }

    /// Opens one of a job's files, wherever the job ran. The connection may be needed to read it.
    pub fn open_file(mut self, job: JobId, file: JobFile) -> Result<LogFile, Failure> {
        if let Reply::FileFollows = self.call(Request::OpenFile(job, file))? {
            return Ok(LogFile::remote(
                self.wire,
                Some(Box::new(move || Self::connect()?.open_file(job, file))),
            ));
        }
        Ok(File::from(self.wire.take_descriptor().or_cannot(|| "receive the file")?).into())
    }

    /// Books what the submission needs. Returns `None` if it can run without a new booking.
    pub fn book_for_job(&mut self, submission: Submission) -> Result<Option<Booking>, Failure> {
        expect!(self.call(Request::BookForJob(submission.into())), Reply::Bookings(mut made) => made.pop())
    }

    /// Returns what `rota doctor` says about homes that differ between the machines.
    pub fn compare_homes(&mut self) -> Result<Vec<model::Finding>, Failure> {
        expect!(self.call(Request::CompareHomes), Reply::Findings(findings) => findings)
    }

    /// Returns every user's recent usage, as it counts for priority.
    pub fn usage(&mut self) -> Result<Vec<FairShareUsage>, Failure> {
        expect!(self.call(Request::Usage), Reply::Usage(rows) => rows)
    }

    pub fn past_drains(&mut self) -> Result<Vec<model::PastDrain>, Failure> {
        expect!(self.call(Request::PastDrains), Reply::PastDrains(drains) => drains)
    }

    /// Returns a job, with the explanation of why it waits.
    pub fn why(&mut self, job: JobId) -> Result<(JobView, Explanation), Failure> {
        expect!(self.call(Request::Why(job)), Reply::Why(view, explanation) => (*view, explanation))
    }

    /// Returns the resource samples of a job's latest attempt.
    pub fn profile(&mut self, job: JobId) -> Result<Option<Profile>, Failure> {
        expect!(self.call(Request::Profile(job)), Reply::Profile(profile) => profile)
    }

    /// Returns the usage totals of each of the periods.
    pub fn usage_totals(
        &mut self,
        periods: Vec<Period>,
        detail: crate::UsageDetail,
    ) -> Result<Vec<Vec<(UsageKey, UsageTotals)>>, Failure> {
        Ok(self.usage_tables(periods, detail)?.tables)
    }

    /// Returns the usage totals of each of the periods, with the currency of their costs.
    pub fn usage_tables(
        &mut self,
        periods: Vec<Period>,
        detail: crate::UsageDetail,
    ) -> Result<crate::UsageTables, Failure> {
        expect!(self.call(Request::UsageTotals { periods, detail }), Reply::UsageTotals(totals) => totals)
    }

    /// Returns who held GPUs without using them, the worst first.
    pub fn waste(&mut self, query: crate::WasteQuery) -> Result<Vec<crate::Waste>, Failure> {
        expect!(self.call(Request::Waste(query)), Reply::Waste(waste) => waste)
    }

    /// Returns what is left of the caller's budgets, or of all that the caller may see.
    pub fn balances(&mut self, all: bool) -> Result<Vec<model::Balance>, Failure> {
        expect!(self.call(Request::Balances { all }), Reply::Balances(balances) => balances)
    }

    /// Sends a request that is answered with entries of the audit log.
    pub fn audit_entries(&mut self, request: Request) -> Result<Vec<AuditRecord>, Failure> {
        expect!(self.call(request), Reply::AuditLog(entries) => entries)
    }

    /// Makes bookings, and returns once they are on disk and the fence agrees with them.
    pub fn book(&mut self, batch: BookingBatch) -> Result<Vec<Result<Booking, Failure>>, Failure> {
        expect!(self.call(Request::Book(batch)), Reply::Booked(answers) => answers)
    }

    pub fn booking_alternatives(
        &mut self,
        spec: crate::BookingSpec,
    ) -> Result<model::BookingAlternatives, Failure> {
        let request = Request::BookingAlternatives(spec.into());
        expect!(self.call(request), Reply::BookingAlternatives(found) => found)
    }

    /// Changes a booking, and returns every booking that this changed.
    pub fn change_booking(
        &mut self,
        booking: BookingId,
        change: BookingChange,
    ) -> Result<Vec<Booking>, Failure> {
        expect!(self.call(Request::ChangeBooking(booking, change)), Reply::Bookings(changed) => changed)
    }

    pub fn bookings(&mut self, within: Period) -> Result<Vec<Booking>, Failure> {
        expect!(self.call(Request::Bookings(within)), Reply::Bookings(bookings) => bookings)
    }

    pub fn strays(&mut self, user: Option<Uid>, since: Time) -> Result<Vec<Stray>, Failure> {
        expect!(self.call(Request::Strays(user, since)), Reply::Strays(strays) => strays)
    }

    pub fn notices(&mut self, max_count: u32) -> Result<Vec<Notice>, Failure> {
        expect!(self.call(Request::Notices(max_count)), Reply::Notices(notices) => notices)
    }

    pub fn deliveries(&mut self) -> Result<Vec<Delivery>, Failure> {
        expect!(self.call(Request::Deliveries), Reply::Deliveries(deliveries) => deliveries)
    }

    pub fn upkeep(&mut self) -> Result<metrics::Upkeep, Failure> {
        expect!(self.call(Request::Upkeep), Reply::Upkeep(upkeep) => upkeep)
    }

    /// Returns the caller's personal port, after the host that a link to it should name.
    pub fn port(&mut self) -> Result<(String, u16), Failure> {
        expect!(self.call(Request::Port), Reply::Port(host, port) => (host, port))
    }

    pub fn search(&mut self, search: JobSearch) -> Result<Vec<JobView>, Failure> {
        self.list(Request::Search(search))
    }

    pub fn portal(&mut self, request: portal::PortalRequest) -> Result<portal::PortalReply, Failure> {
        expect!(self.call(Request::Portal(request)), Reply::Portal(answer) => answer)
    }

    /// Returns the site's settings that the portal needs.
    pub fn portal_settings(&mut self) -> Result<portal::PortalDescription, Failure> {
        let reply = self.portal(portal::PortalRequest::Describe);
        expect!(reply, portal::PortalReply::Described(description) => description)
    }

    /// Makes the connection act for the person who holds `credential`.
    pub fn act_as(&mut self, credential: portal::Credential) -> Result<portal::Visitor, Failure> {
        let reply = self.portal(portal::PortalRequest::ActAs(credential));
        expect!(reply, portal::PortalReply::Visitor(visitor) => visitor)
    }

    /// Lists the caller's sessions, tokens and other credentials.
    pub fn credentials(&mut self) -> Result<Vec<portal::CredentialRecord>, Failure> {
        let reply = self.portal(portal::PortalRequest::Credentials);
        expect!(reply, portal::PortalReply::Credentials(credentials) => credentials)
    }

    /// Takes the next file descriptor that came with a reply.
    pub(crate) fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        self.wire.take_descriptor()
    }

    /// Sends a request whose only reply is that it was carried out.
    pub fn execute(&mut self, request: Request) -> Result<(), Failure> {
        self.change(request).map(drop)
    }

    /// Does the same as [`Self::execute`], and returns whether the request changed anything.
    pub fn change(&mut self, request: Request) -> Result<bool, Failure> {
        expect!(self.call(request), reply @ (Reply::Done | Reply::Unchanged) => matches!(reply, Reply::Done))
    }

    /// Turns the connection into a stream of the changes to a job.
    pub fn watch(mut self, job: JobId) -> Result<JobUpdates, Failure> {
        self.send(Request::Watch(job))?;
        Ok(JobUpdates { client: self, partial_list: Vec::new() })
    }

    fn call(&mut self, request: Request) -> Result<Reply, Failure> {
        self.send(request)?;
        self.reply()
    }

    fn send(&mut self, request: Request) -> Result<(), Failure> {
        // These requests install software, make users or run commands, which can take any length of time.
        let is_open_ended = matches!(request, Request::Machines(_) | Request::People(_) | Request::Portal(_));
        self.timeout = (!is_open_ended).then_some(liveness::REPLY_TIMEOUT);
        let queued = self.wire.queue(&Envelope { protocol: PROTOCOL_VERSION, request }, Vec::new());
        match queued
            .and_then(|()| liveness::retry_while_alive(&self.path, self.timeout, || self.wire.flush()))
        {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::TimedOut => Err(self.unanswered(error)),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                Err(Failure::new(Kind::Input, error.to_string()))
            }
            // A daemon that refuses a connection sends its reason before it hangs up.
            Err(error) => match self.wire.receive() {
                Ok(Reply::Failed(failure)) => Err(failure),
                _ => Err(Failure::new(
                    Kind::Unreachable,
                    format!("the Rota daemon closed the connection: {error}"),
                )
                .hint("try again")),
            },
        }
    }

    pub(crate) fn reply(&mut self) -> Result<Reply, Failure> {
        match liveness::retry_while_alive(&self.path, self.timeout, || self.wire.receive()) {
            Ok(Reply::Failed(failure)) => Err(failure),
            Ok(reply) => Ok(reply),
            Err(error) => Err(self.unanswered(error)),
        }
    }

    /// Describes a failed transfer. After a timeout it also closes the connection.
    fn unanswered(&self, error: io::Error) -> Failure {
        if error.kind() != ErrorKind::TimedOut {
            return unanswered(error);
        }
        // A late reply must not be taken for the reply to the next request.
        let _ = self.wire.stream().shutdown(std::net::Shutdown::Both);
        let message = format!("the Rota daemon at {} does not answer: {error}", self.path.display());
        Failure::new(Kind::OutcomeUnknown, message).hint(
            "running jobs keep running; an administrator can check the daemon with `systemctl status rota`, \
             and restart it\n\
             if you asked for a change, the daemon may still make it, so check before you try again",
        )
    }
}

fn unanswered(error: io::Error) -> Failure {
    Failure::new(Kind::OutcomeUnknown, format!("the Rota daemon did not answer: {error}")).hint(
        "your command may still have worked, so run `rota jobs` or `rota bookings` to check before you try \
         again",
    )
}

/// A stream of the changes to one job or array. The first list holds all of its records.
pub struct JobUpdates {
    client: Client,
    /// The pages of a list whose last page has not arrived yet.
    partial_list: Vec<JobView>,
}

impl JobUpdates {
    /// Reads from the socket once, and returns the jobs of every list that is complete. It blocks unless the
    /// socket is readable.
    pub fn read(&mut self) -> Result<Vec<JobView>, Failure> {
        let mut complete = Vec::new();
        self.client.wire.fill().map_err(unanswered)?;
        while let Some(reply) = self.client.wire.take().map_err(unanswered)? {
            match reply {
                Reply::Failed(failure) => return Err(failure),
                Reply::Jobs { page, more } => {
                    self.partial_list.extend(page);
                    if !more {
                        complete.append(&mut self.partial_list);
                    }
                }
                _ => {}
            }
        }
        Ok(complete)
    }

    /// Ends the watch, and lets an interactive job outlive this connection.
    pub fn untether(mut self) {
        // If the daemon is gone, so is the tether.
        let _ = self.client.send(Request::Untether);
    }
}

impl AsFd for JobUpdates {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.client.wire.as_fd()
    }
}
