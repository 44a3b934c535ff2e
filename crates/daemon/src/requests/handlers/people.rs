//! Requests about people, most of which go to the user registry. The login message and requests for support
//! are also here.

use context::notices::Deduplication;
use identity::people::Actor;
use model::text::printable;
use model::{Booking, BookingStatus, Failure, Holder, Kind, Notice, Period, Span, Topic, UserRef};
use protocol::people::{ChangeOutcome, KeyChange, Motd, PeopleReply, PeopleRequest};
use protocol::{JobQuery, Reply};

use crate::requests::connection::{Connection, RequestError};

/// How far ahead the login message looks.
const MOTD_LOOKAHEAD: Span = Span::days(7);
const MAX_SUPPORT_BYTES: usize = 64 << 10;
const MIN_SUPPORT_INTERVAL: Span = Span::seconds(30);

impl Connection<'_> {
    /// Carries out a request about people. A slow change sends the client lines of progress before its reply.
    pub fn people(&mut self, request: PeopleRequest) -> Result<PeopleReply, RequestError> {
        let caller = self.caller.clone();
        let registry = &self.service.registry;
        let settings = self.service.context.settings();
        let actor = || Actor::new(caller.clone(), &settings);
        // The work goes on even if the client has gone, or doesn't read.
        let mut is_connected = true;
        let mut progress = |line| {
            is_connected =
                is_connected && self.wire.send(&Reply::People(PeopleReply::Progress(line).into())).is_ok();
        };
        let reply_with = |outcome: ChangeOutcome| {
            if caller.is_administrator {
                PeopleReply::Done(outcome)
            } else {
                PeopleReply::Done(without_machine_details(outcome))
            }
        };
        Ok(match request {
            PeopleRequest::Ticket(secret) => {
                PeopleReply::Form(registry.application_form(secret.as_deref(), &caller)?)
            }
            PeopleRequest::Apply(secret, application) => {
                PeopleReply::Done(registry.apply(secret.as_deref(), application, &caller)?)
            }
            PeopleRequest::AskForMoreTime => PeopleReply::Done(registry.ask_for_renewal(&actor()?)?),
            PeopleRequest::List => PeopleReply::People(registry.list(&actor()?)),
            PeopleRequest::Search(text) => PeopleReply::People(registry.search(&actor()?, &text)?),
            PeopleRequest::Enrol(batch) => reply_with(registry.enrol(&actor()?, batch, &mut progress)?),
            PeopleRequest::Decide { who, decision, dry_run } => {
                reply_with(registry.decide(&actor()?, &who, decision, dry_run, &mut progress)?)
            }
            PeopleRequest::Provision { ssh, dry_run } => {
                reply_with(registry.provision(&actor()?, ssh, dry_run, &mut progress)?)
            }
            PeopleRequest::Keys(named, change) => {
                let owner = match named {
                    Some(name) => self.named_user(&name)?,
                    None => caller.person()?,
                };
                if !matches!(change, KeyChange::None) {
                    self.service.credentials.check_is_person(&owner).map_err(|_| {
                        Failure::new(
                            Kind::Denied,
                            format!(
                                "Rota stores SSH keys only for people, not for the system user {}",
                                owner.name
                            ),
                        )
                        .hint("as root, choose a user with --user")
                    })?;
                }
                PeopleReply::Keys(registry.change_keys(
                    &caller.person()?.name,
                    &UserRef::from(&owner),
                    &change,
                )?)
            }
            PeopleRequest::Export(who) => self.export_person(who)?,
            PeopleRequest::Erase { who, every_mention, dry_run } => {
                let by = caller.person()?.name;
                PeopleReply::Done(self.service.erase_person(
                    &by,
                    &who,
                    every_mention,
                    dry_run,
                    &mut progress,
                )?)
            }
            PeopleRequest::Motd => PeopleReply::Motd(self.motd(&actor()?)?),
            PeopleRequest::Support { subject, body } => {
                PeopleReply::Done(self.ask_for_support(&subject, &body)?)
            }
        })
    }

    /// Gathers the login message. It runs no other program and waits for no disk, so that logins stay fast.
    fn motd(&self, actor: &Actor) -> Result<Motd, RequestError> {
        let service = self.service;
        let settings = self.service.context.settings();
        let uid = actor.user.uid;
        let cluster = service.cluster()?;
        let clock = settings.wall_clock(self.service.context.now());
        let mut bookings =
            service.history.bookings(Period { from: clock.now, until: clock.now + MOTD_LOOKAHEAD })?;
        let is_coming =
            |booking: &Booking| booking.holder == Holder::Maintenance && clock.now < booking.period.from;
        bookings.retain(|booking| {
            booking.status == BookingStatus::Confirmed && (booking.holder.includes(uid) || is_coming(booking))
        });
        let jobs = service.engines.jobs(&JobQuery { users: vec![uid], ..JobQuery::default() })?;
        let count = |is_pending| {
            jobs.iter().filter(|view| view.job.is_pending() == is_pending).map(|view| view.job.count()).sum()
        };
        let awaits_decision = |listed: &protocol::people::ListedPerson| {
            let is_due = |verb: &String| {
                verb == "confirm" || verb == "approve" || (verb == "renew" && listed.person.wants_renewal)
            };
            listed.open_decisions.iter().any(is_due)
        };
        let describe_reservations = |is_maintenance: bool| {
            let chosen =
                settings.site.reservations.iter().filter(|each| each.is_maintenance == is_maintenance);
            let window = Period { from: clock.now, until: clock.now + MOTD_LOOKAHEAD };
            chosen.filter_map(|reservation| reservation.describe_first_in(window, &clock)).collect()
        };
        Ok(Motd {
            slurm_maintenance: describe_reservations(true),
            slurm_reservations: describe_reservations(false),
            site: settings.site.name.clone(),
            time_zone: settings.site.time_zone.clone(),
            announcements: cluster.announcements(clock.now).map(String::from).collect(),
            problems: cluster
                .problems(|time| clock.format_time(time))
                .into_iter()
                .map(|(message, _)| message)
                .collect(),
            bookings,
            running: count(false),
            waiting: count(true),
            fills: service.storage.usage(&actor.caller.person()?),
            budgets: accounting::balances_of(&actor.user, &settings, &service.bookings),
            access: actor.own_access(&settings, clock.now),
            awaiting: actor
                .people_in_charge_of(&settings, clock.now)
                .iter()
                .filter(|listed| awaits_decision(listed))
                .count(),
        })
    }

    /// Sends the caller's request for help to the administrators.
    fn ask_for_support(&self, subject: &str, body: &str) -> Result<ChangeOutcome, RequestError> {
        let user = self.user()?;
        let now = self.service.context.now();
        let settings = self.service.context.settings();
        if subject.len() + body.len() > MAX_SUPPORT_BYTES {
            return Err(Failure::new(
                Kind::Input,
                format!("the message is larger than the limit of {} kB", MAX_SUPPORT_BYTES >> 10),
            )
            .hint("send a shorter message")
            .into());
        }
        let once = Deduplication { key: format!("support {}", user.uid), within: MIN_SUPPORT_INTERVAL };
        if self.service.context.store().has_notice(&once.key, now - once.within)? {
            return Err(Failure::new(Kind::Busy, "you sent a message a moment ago")
                .hint(format!("wait {MIN_SUPPORT_INTERVAL}, and then try again"))
                .into());
        }
        let reply_to = settings.notices.address(&user.name).map(|address| format!("Reply to: {address}\n\n"));
        let subject = format!("{} asks for help: {}", user.name, user_input::names::one_line(subject, 120));
        let body = reply_to.unwrap_or_default()
            + &model::text::join(
                body.lines().map(|line| printable(&line.replace('\t', " ")).into_owned()),
                "\n",
            );
        self.service
            .context
            .post(&Notice::new(now, Topic::Support, [], subject, body).and_administrators(), Some(once))?;
        let channel = if settings.notices.mail.is_some() {
            "by email"
        } else {
            "as a notice, because email is not set up"
        };
        Ok(ChangeOutcome {
            lines: vec![Ok(format!("the administrators will get your message {channel}"))],
            is_done: true,
            ..ChangeOutcome::default()
        })
    }
}

/// Removes the details about the machines, which are only for administrators.
fn without_machine_details(outcome: ChangeOutcome) -> ChangeOutcome {
    let mut problems = Vec::new();
    if !outcome.problems.is_empty() {
        problems.push("the change has not reached every machine yet; the administrators can see why".into());
    }
    let steps = outcome
        .steps
        .into_iter()
        .map(|step| protocol::people::ProvisioningStep { lines: None, ..step })
        .collect();
    ChangeOutcome { problems, steps, ..outcome }
}
