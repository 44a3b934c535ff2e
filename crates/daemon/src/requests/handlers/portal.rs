//! The portal's requests: signing in, and acting for someone who has signed in.

use std::io::pipe;
use std::time::Duration;

use access::{Caller, Channel};
use identity::portal::{OidcRedirect, VerifiedCredential};
use linux::user::Identity;
use model::text::excerpt;
use model::{Failure, Kind, OidcIdentity, OrFail, UnixUser};
use protocol::Reply;
use protocol::portal::{
    CredentialKind, MAX_REQUEST_KEY_BYTES, PortalDescription, PortalReply, PortalRequest, Visitor,
};
use protocol::socket::Peer;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use supervisor::{UserCommand, Worker};

use super::sign_in::LINK_LIFETIME;
use crate::requests::connection::{Connection, RequestError};

impl Connection<'_> {
    /// Carries out a request of the portal's. One of them, `ActAs`, changes who the connection's caller is.
    pub fn portal(&mut self, request: PortalRequest) -> Result<PortalReply, RequestError> {
        let service = self.service;
        let settings = self.service.context.settings();
        let credentials = &service.credentials;
        Ok(match request {
            PortalRequest::Describe => PortalReply::Described(PortalDescription {
                can_mail: settings.notices.mail.is_some(),
                provider: settings.portal.oidc.as_ref().map(|oidc| oidc.name.clone()),
                takes_requests: settings.people.takes_requests,
                ports: service.ports.held()?,
                ports_host: settings.ports.host.clone(),
            }),
            PortalRequest::ActAs(credential) => {
                let VerifiedCredential { owner, record, login } = credentials.verify(&credential)?;
                let peer = Peer { uid: owner.uid, gid: linux::user::valid_group(&owner), pid: 0 };
                self.caller = Caller::through(Channel::Portal(login), peer, &settings, service.context.now());
                self.token = (record.kind == CredentialKind::Token).then(|| record.clone());
                PortalReply::Visitor(Visitor {
                    uid: owner.uid,
                    name: owner.name,
                    is_administrator: self.caller.is_administrator,
                    may_act: login != access::PortalLogin::ReadOnly,
                    credential_id: record.id,
                })
            }
            PortalRequest::Invite(None) => PortalReply::Link(credentials.make_link(
                &self.caller.person()?,
                &service.portal.url()?,
                LINK_LIFETIME,
            )?),
            PortalRequest::Invite(Some(name)) => {
                let link =
                    credentials.make_link(&self.named_user(&name)?, &service.portal.url()?, LINK_LIFETIME)?;
                service.context.audit(
                    &self.caller.person()?.name,
                    format!("created a link that signs in as {name}"),
                    "",
                );
                PortalReply::Link(link)
            }
            PortalRequest::Mail(recipient) => {
                self.mail_link(recipient.trim())?;
                PortalReply::Done
            }
            PortalRequest::Redeem(token) => credentials.redeem_link(&token)?,
            PortalRequest::BeginOidc(return_to) => {
                let linking =
                    if self.caller.is_through_portal() { Some(self.caller.person()?) } else { None };
                let OidcRedirect { url, binding } =
                    service.oidc.begin(&service.context, return_to, linking)?;
                PortalReply::Redirect { to: url, binding }
            }
            PortalRequest::FinishOidc { state, code, binding } => {
                self.sign_in(service.oidc.finish(&service.context, &state, code, &binding)?)?
            }
            PortalRequest::Identify { user, subject } => {
                let no_provider = || {
                    Failure::new(
                        Kind::Unsupported,
                        "single sign-on is not set up here: the configuration has no OpenID provider",
                    )
                    .hint(
                        "add [portal.oidc] to the configuration; docs/administrators/portal.md \
                         describes its keys",
                    )
                };
                let owner = self.named_user(&user)?;
                let issuer = settings.portal.oidc.as_ref().ok_or_else(no_provider)?.issuer.clone();
                let identity = OidcIdentity { issuer, subject: subject.clone() };
                if credentials.owner_of_identity(&identity)?.is_some_and(|linked| linked.uid == owner.uid) {
                    return Ok(PortalReply::Unchanged);
                }
                credentials.link_identity(&owner, &identity)?;
                service.context.audit(
                    &self.caller.person()?.name,
                    format!("linked {user} to the identity {}", excerpt(&subject)),
                    "",
                );
                PortalReply::Done
            }
            PortalRequest::Issue { kind, label, days } => {
                credentials.issue(&self.caller.person()?, kind, &label, days, self.token.as_ref())?
            }
            PortalRequest::ClaimKey(key) => self.claim_request_key(&key)?,
            PortalRequest::Credentials => PortalReply::Credentials(credentials.list(self.caller.uid)?),
            PortalRequest::Revoke(id) => {
                credentials.revoke(self.caller.uid, id)?;
                PortalReply::Done
            }
            PortalRequest::RunUserCommand { login } => PortalReply::Exited(self.run_user_command(login)?),
        })
    }

    /// Records an idempotency key, or fails if the caller has used it before. The key is on disk before its
    /// request is carried out, so that not even a crash lets the request be carried out twice.
    fn claim_request_key(&self, key: &str) -> Result<PortalReply, RequestError> {
        if key.len() > MAX_REQUEST_KEY_BYTES {
            let message = format!(
                "the idempotency key (the request's Idempotency-Key header) is longer than the limit of \
                 {MAX_REQUEST_KEY_BYTES} bytes"
            );
            return Err(Failure::new(Kind::Input, message).hint("use a shorter key, such as a UUID").into());
        }
        let context = &self.service.context;
        if context.store().claim_request_key(self.caller.uid, key, context.now())? {
            return Ok(PortalReply::Done);
        }
        let message = "Rota already received this request (one with the same Idempotency-Key header), and \
            can't send the response again";
        Err(Failure::new(Kind::OutcomeUnknown, message)
            .hint(
                "before you send the request again with a new key, check whether it worked, for example \
                 whether the job or the booking exists",
            )
            .into())
    }

    /// Looks up the user whom an administrator has named. Fails unless that user can log in.
    pub fn named_user(&self, name: &str) -> Result<UnixUser, Failure> {
        let users = self.service.context.settings().users.clone();
        users
            .uid_named(name)
            .ok_or_else(|| context::users::unknown_name("user", name, &users.local_users()))?;
        users.able_to_log_in(name).ok_or_else(|| {
            Failure::new(
                Kind::Denied,
                format!(
                    "{name} can't use the portal: only ordinary users who can log in to this machine can use \
                     it (not root or system users)"
                ),
            )
        })
    }

    /// Runs a command as the caller, sends the client the pipes to it, and returns its exit status. The
    /// command is killed if the client goes away.
    fn run_user_command(&mut self, login: bool) -> Result<u8, RequestError> {
        let person = self.caller.person()?;
        let action = || "create a pipe";
        self.service.credentials.check_may_sign_in(&person)?;
        let user = Identity::of(&person)?;
        let (stdin_reader, stdin_writer) = pipe().or_cannot(action)?;
        let (stdout_reader, stdout_writer) = pipe().or_cannot(action)?;
        let (stderr_reader, stderr_writer) = pipe().or_cannot(action)?;
        let client_ends = vec![stdin_writer.into(), stdout_reader.into(), stderr_reader.into()];
        self.wire.send_with(&Reply::Portal(PortalReply::Done), client_ends)?;
        let command = UserCommand {
            login: login.then(|| self.service.paths.rota.clone()),
            socket: self.service.paths.socket.clone(),
        };
        let wire = &self.wire;
        // The interval grows, so that a quick command is answered quickly and a long one costs little.
        let mut poll_interval = Duration::from_micros(500);
        let is_client_waiting = || {
            poll_interval = (poll_interval + poll_interval / 4).min(Duration::from_millis(200));
            !poll(&mut [PollFd::new(wire, PollFlags::IN)], Timespec::try_from(poll_interval).ok().as_ref())
                .is_ok_and(|ready| ready > 0)
        };
        let command_ends = [stdin_reader.into(), stdout_writer.into(), stderr_writer.into()];
        Ok(Worker::run_command(user, command, command_ends, is_client_waiting)?)
    }
}
