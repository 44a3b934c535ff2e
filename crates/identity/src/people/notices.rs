//! The notices that tell people about their own access, and about the access of those they are responsible
//! for.

use access::has_access;
use config::Settings;
use model::text::join;
use model::{AccessStage, Node, Notice, Time, Topic, UserRecord, UserRef};

use super::keys::fingerprints;
use super::transaction::Transaction;

/// The limit on the machines in an SSH configuration, not counting the first.
const MAX_OTHER_HOSTS: usize = 8;

/// Returns the lines for the user's own `~/.ssh/config`. An empty list of `machines` means all machines.
pub(super) fn ssh_config(settings: &Settings, user: &str, machines: &[String]) -> String {
    let site = &settings.site;
    let entry = |alias: &str, host: &str| format!("Host {alias}\n    HostName {host}\n    User {user}\n");
    let may_use = |node: &&Node| node.is_gateway() || machines.is_empty() || machines.contains(&node.name);
    let mut nodes: Vec<_> = [&site.node].into_iter().chain(&site.other_nodes).filter(may_use).collect();
    nodes.sort_by_key(|node| !node.is_gateway());
    let mut text = String::new();
    if let Some(host) = settings.people.login_host.as_ref().or(nodes.first().map(|node| &node.host)) {
        text += &entry(&site.name, host);
    }
    // Slurm's nodes are left out, because people enter them through jobs.
    let others = nodes.iter().skip(1).filter(|node| node.opens_bookings_to_logins() && !node.is_gateway());
    for node in others.take(MAX_OTHER_HOSTS) {
        text += &entry(&node.name, &node.host);
    }
    text
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

impl Transaction<'_> {
    fn post_to_person(&mut self, person: &UserRecord, subject: String, body: String) {
        let mut notice = Notice::new(self.clock.now, Topic::Personal, person.user_ref(), subject, body);
        // An address that someone else gave does not replace the address that the site has for the user.
        let is_preferred = person.is_email_trusted || self.settings.notices.address(&person.user).is_none();
        if is_preferred && !person.email.is_empty() {
            notice.addresses.push(person.email.clone());
        }
        self.post(notice);
    }

    /// Notifies the person's sponsor. If they have no sponsor with access, it notifies the approvers.
    fn post_to_sponsor(&mut self, person: &UserRecord, subject: String, body: String) {
        let notice = match self.sponsor_of(person) {
            Some(sponsor) if has_access(&self.settings, sponsor.uid, self.clock.now) => {
                Notice::new(self.clock.now, Topic::People, [sponsor], subject, body)
            }
            _ => self.notice_for_approvers(person, subject, body),
        };
        self.post(notice);
    }

    fn post_to_approvers_and_sponsor(&mut self, person: &UserRecord, subject: String, body: String) {
        let mut notice = self.notice_for_approvers(person, subject, body);
        notice.to.extend(self.sponsor_of(person));
        self.post(notice);
    }

    /// Returns a notice for the administrators and for the managers of the person's first account.
    fn notice_for_approvers(&self, person: &UserRecord, subject: String, body: String) -> Notice {
        let managers = self.settings.people.managers.iter();
        let own_managers = managers.filter(|(account, _)| person.accounts.first() == Some(account));
        let readers = own_managers.map(|(_, manager)| manager.clone());
        Notice::new(self.clock.now, Topic::People, readers, subject, body).and_administrators()
    }

    fn sponsor_of(&self, person: &UserRecord) -> Option<UserRef> {
        let users = &self.settings.users;
        Some(users.member(users.uid_named(person.sponsor.as_deref()?)?))
    }

    /// Returns a line that names the portal's page and the command for a decision.
    fn how_to(&self, verb: &str, person: &UserRecord) -> String {
        let page = (self.parts.portal_url)().map(|url| format!("open {url}/people, or "));
        format!("To {verb}, {}run `rota people {verb} {}`", page.unwrap_or_default(), person.user)
    }

    /// Notifies whoever must act next on an open request, and the person who asked.
    pub fn notify_of_request(&mut self, person: &UserRecord) {
        let mut facts = vec![format!("They ask for access {}.", self.describe(person))];
        if !person.email.is_empty() {
            facts.push(format!("Email address: {}", person.annotated_email()));
        }
        if let Some(identity) = &person.identity {
            facts.push(format!("Id at the sign-in provider: {}", identity.subject));
        }
        if !person.keys.is_empty() {
            facts.push(format!("SSH keys: {}", fingerprints(&person.keys)));
        }
        if !person.purpose.is_empty() {
            facts.push(format!("Their reason: {}", person.purpose));
        }
        let facts = facts.join("\n");
        let title = person.display_name();
        if person.stage == AccessStage::Requested {
            let subject = format!(
                "{title} asks for access, and their {} must confirm the request",
                person.affiliation.sponsor_title()
            );
            self.post_to_sponsor(person, subject, format!("{facts}\n{}", self.how_to("confirm", person)));
        } else {
            let subject = format!("{title} asks for access, and the request needs approval");
            let body = format!("{facts}\n{}", self.how_to("approve", person));
            self.post(self.notice_for_approvers(person, subject, body));
        }
        if let Some(status) = self.refusal(person) {
            let body = "Rota will tell you when your request is approved or declined.".into();
            self.post_to_person(person, capitalized(&status.message), body);
        }
    }

    /// Notifies the approvers and the sponsor. The person gets a welcome later, when their user is ready.
    pub fn notify_of_approval(&mut self, person: &UserRecord) {
        let subject = format!("{} approved the request of {}", self.by, person.display_name());
        let body = format!("They have access {}.", self.describe(person));
        self.post_to_approvers_and_sponsor(person, subject, body);
    }

    /// Notifies everyone concerned that the person was declined, suspended or removed. The person is told the
    /// reason, and the others only the `action`.
    pub fn notify_of_denial(&mut self, person: &UserRecord, action: &str) {
        let Some(refusal) = self.refusal(person) else { return };
        let body = format!("{}.", capitalized(&refusal.hint.unwrap_or_default()));
        self.post_to_person(person, capitalized(&refusal.message), body);
        let subject = format!("{} {action}", self.by);
        let body = format!("To see the details, run `rota people show {}`", person.handle());
        self.post_to_approvers_and_sponsor(person, subject, body);
    }

    /// Notifies the person of a change to their access or their roles.
    pub fn notify_of_change(&mut self, person: &UserRecord, action: &str) {
        let terms = if person.stage == AccessStage::Granted {
            format!(" {}", self.describe(person))
        } else {
            String::new()
        };
        let body = format!("You have access to {}{terms}.", self.settings.site.name);
        self.post_to_person(person, format!("{} has {action}", self.by), body);
    }

    pub fn notify_of_renewal_request(&mut self, person: &UserRecord) {
        let body = format!("They have access {}.\n{}", self.describe(person), self.how_to("renew", person));
        self.post_to_sponsor(person, format!("{} asks for more time", person.display_name()), body);
    }

    /// Notifies the person and their sponsor that the grant ends soon, or has ended.
    pub fn notify_of_expiry(&mut self, person: &UserRecord) {
        let end = self.clock.format_end(person.until);
        let ends = if person.until <= self.clock.now { "ended" } else { "ends" };
        let decider = match &person.sponsor {
            Some(name) => format!("your {}, {name}", person.affiliation.sponsor_title()),
            None => self.settings.people.login_policy.contact.clone(),
        };
        let body = format!(
            "After your access ends, you can't use SSH, the portal or the queue, and your bookings are \
             released. Your files are kept.\nTo renew your access, ask {decider}. Rota has told them too."
        );
        self.post_to_person(
            person,
            format!("Your access to {} {ends} on {end}", self.settings.site.name),
            body,
        );
        let body = format!(
            "If this person is leaving, you don't need to do anything.\n{}",
            self.how_to("renew", person)
        );
        self.post_to_sponsor(
            person,
            format!("The access of {} {ends} on {end}", person.display_name()),
            body,
        );
    }

    pub fn send_invitation(&mut self, person: &UserRecord, link: &str, until: Time) {
        let body = format!(
            "You are invited {}.\nOpen this link by {}, and choose your user name:\n\n{link}\n\n\
             If you did not expect this invitation, ignore it.",
            self.describe(person),
            self.clock.format_end(until)
        );
        self.post_to_person(person, format!("{} invites you to {}", self.by, self.settings.site.name), body);
    }

    /// Tells a person whose user is ready how to log in.
    pub fn send_welcome(&mut self, person: &UserRecord) {
        let people = &self.settings.people;
        let site = &self.settings.site.name;
        let portal = (self.parts.portal_url)().ok();
        let paragraphs = [
            Some(format!(
                "You have access to {site} {}.\nYour user name is {}.",
                self.describe(person),
                person.user
            )),
            Some(format!(
                "Add these lines to ~/.ssh/config on your own computer, and then log in with `ssh {site}`:\n\
                 \n{}",
                ssh_config(&self.settings, &person.user, &person.machines).trim_end()
            )),
            portal
                .as_ref()
                .map(|url| format!("You can add and remove your public SSH keys at {url}/account")),
            people.opkssh.as_ref().map(|opkssh| {
                format!(
                    "You can also get a short-lived SSH key. First link your identity at the sign-in \
                     provider on your Profile page, and then run:\n\n{}",
                    opkssh.command()
                )
            }),
            portal.as_ref().map(|url| format!("How to get started: {url}/guide")),
            people.guide.as_ref().map(|guide| format!("This lab's own guide: {guide}")),
            Some(format!("For help, ask {}.", people.login_policy.contact)),
        ];
        self.post_to_person(
            person,
            format!("Welcome to {site}"),
            join(paragraphs.into_iter().flatten(), "\n\n"),
        );
    }
}
