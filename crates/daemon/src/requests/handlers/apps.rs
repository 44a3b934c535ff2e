//! Requests about apps: finding them, connecting to them, sharing them, and the port that leads to them.

use access::Permission;
use context::notices::{self, Deduplication};
use model::{Failure, Job, JobId, Kind, Notice, Span, Topic, UserRef};
use node::messages::NodeCall;
use protocol::Reply;

use crate::requests::connection::{Connection, RequestError};

/// An app that the caller may open.
struct OpenableApp {
    job: Job,
    /// The caller's own token, if the app is someone else's.
    colleagues_token: Option<String>,
}

impl Connection<'_> {
    pub fn app_address(&self, id: JobId) -> Result<Reply, RequestError> {
        let OpenableApp { job, colleagues_token } = self.openable_app(id)?;
        let mut address = self.service.app_tunnels.address(&job, self.caller.uid)?;
        if let Some((address, token)) = address.as_mut().zip(colleagues_token) {
            address.token = token;
        }
        Ok(Reply::AppAddress(address))
    }

    /// Connects to an app, and sends the client the connected socket.
    pub fn connect_to_app(&mut self, id: JobId) -> Result<(), RequestError> {
        let job = self.openable_app(id)?.job;
        let stream = self.service.app_tunnels.connect(&job, self.caller.uid)?;
        // The share may have been withdrawn while the tunnel was being opened.
        self.openable_app(id)?;
        self.send_descriptor(stream.into())
    }

    /// Lets the user of this name open the caller's app, and tells them so.
    pub fn share_app(&self, id: JobId, name: &str) -> Result<Reply, RequestError> {
        let service = self.service;
        let job = self.own_app(id)?;
        let settings = service.context.settings();
        let colleague = settings.users.able_to_log_in(name);
        let colleague = colleague
            .as_ref()
            .map(UserRef::from)
            .ok_or_else(|| context::users::unknown_name("user", name, &settings.users.local_users()))?;
        if job.ending().is_some() {
            return Err(Failure::new(Kind::AlreadyEnded, format!("job {id} has ended")).into());
        }
        if colleague.uid == job.owner.uid {
            let hint = format!("run `rota app open {id}` to get its link");
            return Err(Failure::new(
                Kind::Input,
                format!("job {id} is your own job, so you don't need to share it with yourself"),
            )
            .hint(hint)
            .into());
        }
        let mut ended = service.history.jobs(&service.app_shares.job_ids())?;
        ended.retain(|job| job.ending().is_some());
        service.app_shares.add(&job, colleague.clone(), &ended)?;

        let subject = format!("{} has shared the app {} with you", job.owner.name, job.spec.name);
        let body = format!("To open the app, run: rota app open {id}");
        let key = format!("job {id} is shared with {}", colleague.uid);
        let notice = Notice::new(service.context.now(), Topic::Jobs, [colleague], subject, body);
        let once_a_day = Deduplication { key, within: Span::days(1) };
        service
            .context
            .store()
            .atomically(|store| notices::post(store, &settings, &notice, Some(once_a_day)))?;
        service.context.delivery_wakeup.notify();
        Ok(Reply::Done)
    }

    /// Withdraws a share, and ends the connections that the colleague has open.
    pub fn unshare_app(&self, id: JobId, name: &str) -> Result<Reply, RequestError> {
        let job = self.own_app(id)?;
        let colleague = self.service.app_shares.withdraw(&job, name)?.ok_or_else(|| {
            let message = format!("job {id} is not shared with {}", model::text::excerpt(name));
            Failure::new(Kind::NotFound, message)
                .hint("run `rota app list` to see who the app is shared with")
        })?;
        self.service.app_tunnels.close(id, colleague);
        Ok(Reply::Done)
    }

    pub fn app_shares(&self) -> Result<Reply, RequestError> {
        let mut live = self.service.history.jobs(&self.service.app_shares.job_ids())?;
        live.retain(|job| job.ending().is_none());
        Ok(Reply::AppShares(self.service.app_shares.involving(self.caller.uid, &live)))
    }

    /// Records that someone is using an app, so that its job doesn't count as idle.
    pub fn note_app_activity(&self, id: JobId) -> Result<Reply, RequestError> {
        let job = self.inspectable_job(id)?;
        self.service.guard.note_activity(job.id);
        Ok(Reply::Done)
    }

    /// Returns the caller's port. If ports listen only on the loopback address, the node that the caller is
    /// on is asked to forward this port.
    pub fn port(&self) -> Result<Reply, RequestError> {
        let settings = self.service.context.settings();
        let number = self.service.ports.port_for(self.caller.person()?)?;
        if let Some(node) = &self.via_node
            && settings.ports.listen.is_loopback()
        {
            self.service.fleet.call::<()>(node, &NodeCall::Port(number))?;
        }
        Ok(Reply::Port(settings.ports.host.clone(), number))
    }

    /// Returns the app with this job id, if it is the caller's own or is shared with the caller.
    fn openable_app(&self, id: JobId) -> Result<OpenableApp, RequestError> {
        if let Some(job) = self.service.history.jobs(&[id])?.pop()
            && let Some(token) = self.service.app_shares.token(&job, self.caller.uid)
        {
            return Ok(OpenableApp { job, colleagues_token: Some(token) });
        }
        Ok(OpenableApp { job: self.own_app(id)?, colleagues_token: None })
    }

    /// Returns the job with this id, if it is an app of the caller's.
    fn own_app(&self, id: JobId) -> Result<Job, RequestError> {
        let job = self.visible_job(id)?;
        self.caller.check(Permission::OpenApp(&job))?;
        Ok(job)
    }
}
