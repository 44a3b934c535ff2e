//! Tunnels to the apps that a user's relay can't reach by itself: those with no supervisor on this machine,
//! and those that someone else has shared. Each tunnel is a link to a process that runs as the app's owner on
//! the app's machine.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use engine::Engines;
use link::Link;
use linux::program::Program;
use linux::threads::lock;
use linux::user::Identity;
use model::{Backend, Failure, Job, JobId, OrFail, Uid};
use node::fleet::Fleet;
use node::messages::NodeCall;
use protocol::app::{AppAddress, tunnel_end};

const ADDRESS_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ADDRESS_BYTES: u64 = 16 << 10;

/// The tunnels that are open. Each user of an app has their own, so that one user can be cut off alone.
pub struct AppTunnels {
    jobs_folder: PathBuf,
    engines: Engines,
    fleet: Arc<Fleet>,
    open: Mutex<HashMap<(JobId, Uid), Tunnel>>,
}

struct Tunnel {
    link: Arc<Link>,
    /// The app's address, once it is known.
    address: Option<AppAddress>,
}

impl AppTunnels {
    pub fn new(jobs_folder: PathBuf, engines: Engines, fleet: Arc<Fleet>) -> Self {
        Self { jobs_folder, engines, fleet, open: Mutex::default() }
    }

    /// Returns the app's address. It is `None` until the app answers, and after the app has ended.
    pub fn address(&self, job: &Job, user: Uid) -> Result<Option<AppAddress>, Failure> {
        if !(job.is_running() && job.is_app()) {
            return Ok(None);
        }
        if let Some(known) = lock(&self.open).get(&(job.id, user)).and_then(|tunnel| tunnel.address.clone()) {
            return Ok(Some(known));
        }
        let stream = self.open_stream(job, user, tunnel_end::ADDRESS)?;
        let mut response = Vec::new();
        // If the step can't start yet, or its machine is cut off, the next request tries again.
        let _ = stream
            .set_read_timeout(Some(ADDRESS_TIMEOUT))
            .and_then(|()| stream.take(MAX_ADDRESS_BYTES).read_to_end(&mut response));
        let address: Option<AppAddress> = serde_json::from_slice(&response).ok().flatten();
        lock(&self.open).entry((job.id, user)).and_modify(|tunnel| tunnel.address.clone_from(&address));
        Ok(address)
    }

    /// Opens a connection to the app.
    pub fn connect(&self, job: &Job, user: Uid) -> Result<UnixStream, Failure> {
        self.open_stream(job, user, tunnel_end::CONNECT)
    }

    /// Ends all of the user's connections to the job's app.
    pub fn close(&self, job: JobId, user: Uid) {
        if let Some(tunnel) = lock(&self.open).remove(&(job, user)) {
            tunnel.link.close();
        }
    }

    /// Starts the tunnel's far end on the job's machine, and returns the connection to it.
    fn start_far_end(&self, job: &Job) -> Result<UnixStream, Failure> {
        if job.backend == Backend::Local {
            let (ours, theirs) = UnixStream::pair().or_cannot(|| "create a pair of sockets")?;
            let arguments = node::messages::tunnel_arguments(job, &self.jobs_folder);
            Program::new("/proc/self/exe".as_ref(), arguments)
                .spawn_on_stream(Identity::of(&job.owner)?, theirs)?;
            return Ok(ours);
        }
        let node = job.nodes().next().unwrap_or_default();
        self.fleet.open(node, &NodeCall::AppTunnel(job.clone().into())).or_else(|_| self.exec_far_end(job))
    }

    /// Starts the far end as a step of the job. This is the way in where the job's machine has no `rota
    /// node`.
    fn exec_far_end(&self, job: &Job) -> Result<UnixStream, Failure> {
        let Some(engine) = self.engines.of_job(job).abilities().exec_in_job else {
            let message = format!("the machine that runs job {} can't be reached right now", job.label());
            return Err(Failure::new(model::Kind::Unreachable, message));
        };
        engine.exec(job, &node::messages::tunnel_arguments(job, &self.jobs_folder))
    }

    /// Opens a stream in the job's tunnel, and first opens the tunnel if necessary. `purpose` tells the far
    /// end what the stream is for.
    fn open_stream(&self, job: &Job, user: Uid, purpose: u8) -> Result<UnixStream, Failure> {
        let action = || format!("connect to the app of job {}", job.label());
        let known = lock(&self.open)
            .get(&(job.id, user))
            .map(|tunnel| tunnel.link.clone())
            .filter(|link| link.is_open());
        let link = match known {
            Some(link) => link,
            None => {
                let link = Arc::new(Link::over(self.start_far_end(job)?, true).or_cannot(action)?);
                let mut open = lock(&self.open);
                open.retain(|_, tunnel| tunnel.link.is_open());
                // If two threads opened a tunnel at once, the later tunnel is dropped here.
                open.entry((job.id, user)).or_insert(Tunnel { link, address: None }).link.clone()
            }
        };
        let mut stream = link.open().or_cannot(action)?;
        stream.write_all(&[purpose]).or_cannot(action)?;
        Ok(stream)
    }
}
