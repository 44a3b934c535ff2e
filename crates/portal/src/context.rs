//! What a handler can reach while it serves one request: the visitor, the daemon, and the visitor's tasks.
//!
//! Handlers run on threads of their own, so they may block.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use model::{ClusterStatus, Failure, JobRef, JobView, Kind, Time, WallClock};
use protocol::portal::{Credential, Visitor};
use protocol::user_command::UserCommandHandle;
use protocol::{ArrayQuery, Client, JobQuery, JobScope};
use views::task::{AnyTask, Environment, Task};

use crate::security::RequestSource;
use crate::state::Portal;
use crate::wording;

/// The time allowed for a task that waits only for the daemon and for the user's login profile.
pub(crate) const TASK_TIMEOUT: Duration = Duration::from_secs(30);

/// Everything about one request except its fields, which the handler gets as a typed argument.
pub(crate) struct RequestContext {
    pub portal: Arc<Portal>,
    pub source: RequestSource,
    /// The body of an upload, which has not been read yet.
    pub upload: Option<UploadBody>,
    /// This is true if the address was typed or opened from outside the browser, so that no page led here.
    pub is_direct_navigation: bool,
    /// The connection to the daemon. It is opened when it is first needed, and again after a task has taken
    /// it.
    connection: Option<Client>,
    signed_in: Option<SignedIn>,
}

/// A credential that the daemon has accepted, and the visitor whom it belongs to.
struct SignedIn {
    credential: Credential,
    visitor: Visitor,
}

/// The body of a request, and the length that its `Content-Length` header promises.
pub(crate) struct UploadBody {
    pub body: Body,
    pub length: u64,
}

/// The state of the site, and the site's clock, at the time of a request.
pub(crate) struct SiteSnapshot {
    pub cluster: ClusterStatus,
    pub wall: WallClock,
}

impl SiteSnapshot {
    fn now(cluster: ClusterStatus) -> Self {
        let wall = timespec::wall_clock(&cluster.site.time_zone, Time::from(SystemTime::now()));
        Self { cluster, wall }
    }
}

impl RequestContext {
    /// Returns the context of a visitor who has not signed in.
    pub fn new(portal: Arc<Portal>, source: RequestSource, is_direct_navigation: bool) -> Self {
        Self { portal, source, upload: None, is_direct_navigation, connection: None, signed_in: None }
    }

    /// Returns the connection to the daemon, which acts as the visitor if there is one.
    pub fn client(&mut self) -> Result<&mut Client, Failure> {
        let client = self.take_client()?;
        Ok(self.connection.insert(client))
    }

    /// Opens a job's log as the visitor. A log on another machine is read through this request's connection.
    pub fn open_log(
        &mut self,
        job: model::JobId,
        log: protocol::LogStream,
    ) -> Result<protocol::LogFile, Failure> {
        self.take_client()?.open_file(job, protocol::JobFile::Log(log))
    }

    fn take_client(&mut self) -> Result<Client, Failure> {
        if let Some(client) = self.connection.take() {
            return Ok(client);
        }
        let mut client = Client::connect()?;
        if let Some(signed_in) = &self.signed_in {
            client.act_as(signed_in.credential.clone())?;
        }
        Ok(client)
    }

    /// Has the daemon verify a credential. The rest of the request is served as the credential's owner.
    pub fn authenticate(&mut self, credential: Credential) -> Result<(), Failure> {
        let visitor = self.client()?.act_as(credential.clone())?;
        self.signed_in = Some(SignedIn { credential, visitor });
        Ok(())
    }

    fn signed_in(&self) -> Result<&SignedIn, Failure> {
        self.signed_in.as_ref().ok_or_else(|| Failure::new(Kind::Denied, "you need to sign in first"))
    }

    /// Returns the visitor, or fails if nobody has signed in.
    pub fn visitor(&self) -> Result<Visitor, Failure> {
        Ok(self.signed_in()?.visitor.clone())
    }

    /// Returns the credential with which the visitor signed in.
    pub fn credential(&self) -> Result<Credential, Failure> {
        Ok(self.signed_in()?.credential.clone())
    }

    /// Takes an attempt to sign in that succeeded off the count for the visitor's address.
    pub fn refund_attempt(&self) {
        self.portal.sign_in_limiter.refund(self.source.address);
    }

    /// Asks the daemon for the state of the site, with every machine.
    pub fn snapshot(&mut self) -> Result<SiteSnapshot, Failure> {
        self.client()?.cluster().map(SiteSnapshot::now)
    }

    /// Asks for the state of the site, which on a large site has only the named machines and a few more.
    pub fn overview(&mut self, machines: impl IntoIterator<Item = String>) -> Result<SiteSnapshot, Failure> {
        self.client()?.overview(machines.into_iter().collect()).map(SiteSnapshot::now)
    }

    /// Asks only for the site's settings, for a page that shows no machine.
    pub fn outline(&mut self) -> Result<SiteSnapshot, Failure> {
        self.client()?.outline().map(SiteSnapshot::now)
    }

    /// Returns the records that a query finds of an array's tasks, or `None` if the id is not that of an
    /// array.
    pub fn array_tasks(&mut self, query: ArrayQuery) -> Result<Option<Vec<JobView>>, Failure> {
        let client = self.client()?;
        client.array_page(query)?.map(|page| client.records_of_page(&page)).transpose()
    }

    /// Returns a job's record, however old. For an array, that is the record of the first task.
    pub fn job_record(&mut self, job: &JobRef) -> Result<JobView, Failure> {
        let first_task = match job.tasks {
            None => self.array_tasks(ArrayQuery { with_retries: false, ..ArrayQuery::first(job.id, 1) })?,
            Some(_) => None,
        };
        let query = JobQuery { scope: JobScope::ALL_TIME, jobs: vec![job.clone()], ..JobQuery::default() };
        let records = first_task.map_or_else(|| self.client()?.jobs(query), Ok)?;
        let first = records.into_iter().min_by_key(|view| view.job.task().unwrap_or(u32::MAX));
        if let Some(first) = first {
            return Ok(first);
        }
        let snapshot = self.outline()?;
        let hint = snapshot.cluster.abilities.why_a_job_may_be_missing(&snapshot.wall);
        Err(Failure { hint, ..Failure::new(Kind::NoSuchJob, format!("there is no job {job}")) })
    }

    /// Returns whether the request comes from the portal's own pages, and not from a program with a token.
    pub fn is_from_page(&self) -> bool {
        !matches!(self.signed_in, Some(SignedIn { credential: Credential::Token(_), .. }))
    }

    /// Rewords a failure for a page, if that is where it will be shown.
    pub fn reword(&self, failure: Failure) -> Failure {
        if self.is_from_page() { wording::failure_for_page(failure) } else { failure }
    }

    /// Does the same for warnings and summaries.
    pub fn reword_all(&self, texts: Vec<String>) -> Vec<String> {
        if self.is_from_page() { texts.iter().map(|text| wording::for_page(text)).collect() } else { texts }
    }

    /// Starts a task in a process of the visitor's own. The process is killed if the handle is dropped.
    pub fn start_task<T: Task>(&mut self, task: T) -> Result<UserCommandHandle, Failure> {
        let request: AnyTask = task.into();
        UserCommandHandle::start(self.take_client()?, &request, T::ENVIRONMENT == Environment::Login)
    }

    /// Runs a task in a process of the visitor's own, and returns its answer.
    ///
    /// The API reports every failure of the task itself as a bad request, with the status 400. A task that
    /// takes longer than `timeout` fails with [`Kind::Busy`].
    pub fn run_task<T: Task>(&mut self, task: T, timeout: Duration) -> Result<T::Answer, Failure> {
        let outcome = self.start_task(task)?.finish(timeout)?;
        outcome.map_err(|failure| Failure { kind: Kind::Input, ..failure })
    }
}
