//! Streams a job's changes to a client.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};

use engine::Watcher;
use linux::threads::lock;
use model::{JobId, JobView};
use protocol::{JobQuery, JobScope};
use rustix::event::{PollFd, PollFlags, poll};

use super::listing::PAGE_SIZE;
use crate::requests::connection::{Connection, RequestError};

/// Holds changes for the connection's thread, and wakes it through a socket that it can poll.
struct PendingChanges {
    /// The changes that have not been sent. It is `None` once more than a page has gathered, and the client
    /// is then sent all of the records again.
    views: Mutex<Option<Vec<JobView>>>,
    wakeup_sender: UnixStream,
}

impl Watcher for PendingChanges {
    fn changed(&self, views: Vec<JobView>) {
        let mut gathered = lock(&self.views);
        *gathered = gathered.take().filter(|earlier| earlier.len() + views.len() <= PAGE_SIZE);
        if let Some(earlier) = &mut *gathered {
            earlier.extend(views);
        }
        // If the socket is full, a wake-up is already waiting to be read.
        let _ = (&self.wakeup_sender).write(&[0]);
    }
}

impl Connection<'_> {
    /// Sends the job's records, and then each change. Returns when the client sends something more, or goes
    /// away.
    pub fn watch(&mut self, job: JobId) -> Result<(), RequestError> {
        // The job would vanish at its end, and the client would wait for ever.
        if self.caller.hidden().past
            && self.service.history.jobs(&[job])?.iter().any(|job| job.owner.uid != self.caller.uid)
        {
            let message = format!("job {job} is not yours, and people's usage is private here");
            return Err(model::Failure::new(model::Kind::Denied, message).into());
        }
        let (wakeup_sender, mut wakeup_receiver) = UnixStream::pair()?;
        wakeup_sender.set_nonblocking(true)?;
        let pending = Arc::new(PendingChanges { views: Mutex::new(Some(Vec::new())), wakeup_sender });
        // The watch starts first, so that no change falls between the list and the stream.
        self.service.engines.watch(job, Arc::downgrade(&pending) as Weak<dyn Watcher>);
        let all = JobQuery { scope: JobScope::ALL_TIME, jobs: vec![job.into()], ..JobQuery::default() };
        self.list(&all)?;
        loop {
            let mut descriptors =
                [PollFd::new(&self.wire, PollFlags::IN), PollFd::new(&wakeup_receiver, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut descriptors, None)).map_err(std::io::Error::from)?;
            if !descriptors[0].revents().is_empty() {
                return Ok(());
            }
            let _wakeups = wakeup_receiver.read(&mut [0; 4096])?;
            let gathered = lock(&pending.views).replace(Vec::new());
            match gathered {
                Some(views) => self.send_views(views)?,
                None => self.list(&all)?,
            }
        }
    }
}
