//! Applies the user registry to the settings: who is let in, who is in which account, and who has which role.

use config::{Settings, UnknownName};
use model::text::join;
use model::{
    AccessGrant, AccessStage, Failure, Kind, LoginPolicy, PolicyOverride, Time, UserRecord, UserRef,
    WallClock,
};

/// Adds the people in `records` to settings that have the policy overrides, but no people yet.
pub fn apply_registry(settings: &mut Settings, records: Vec<UserRecord>, now: Time) {
    let configured_administrators = settings.administrators.names.clone();
    for person in records.iter().filter(|person| !matches!(person.stage, AccessStage::Left(_))) {
        let Some(user) = person.user_ref() else { continue };
        if person.is_email_trusted && !person.email.is_empty() {
            settings.notices.addresses.entry(person.user.clone()).or_insert(person.email.clone());
        }
        if person.stage == AccessStage::Granted && !settings.has_slurm_accounts() {
            join_accounts(settings, person);
        }
        if !person.is_closed(now) {
            give_roles(settings, person, user);
        }
    }
    settings.people.login_policy = login_policy(settings, &records, configured_administrators, now).into();
    settings.people.registry = records.into();
}

/// Puts the person into each of their accounts that still exists.
fn join_accounts(settings: &mut Settings, person: &UserRecord) {
    for account in &person.accounts {
        if settings.site.accounts.iter().any(|known| known.name == *account) {
            settings.site.apply_override(&PolicyOverride::Join {
                account: account.clone(),
                user: person.user.clone(),
            });
        }
    }
}

fn give_roles(settings: &mut Settings, person: &UserRecord, user: UserRef) {
    settings.people.managers.extend(person.manages.iter().map(|account| (account.clone(), user.clone())));
    if person.is_administrator {
        match settings.users.uid_named(&user.name) {
            Some(uid) if uid == user.uid => settings.administrators.add(user),
            // The name now belongs to someone else.
            Some(_) => {}
            // The person gets the role when the user directory is back.
            None => settings.unknown_names.push(UnknownName { name: user.name, mistake: None }),
        }
    }
}

/// Returns the rules by which the daemon, and sshd on every machine, let people in.
fn login_policy(
    settings: &Settings,
    records: &[UserRecord],
    always_allowed: Vec<String>,
    now: Time,
) -> LoginPolicy {
    let site = &settings.site;
    let clock = settings.wall_clock(now);
    let contact = contact(settings);
    let hint = match &settings.portal.setup.url {
        Some(url) if settings.people.takes_requests => format!("request access at {url}, or ask {contact}"),
        _ => format!("ask {contact}"),
    };
    let no_access =
        Failure::new(Kind::NoAccess, format!("you don't have access to {}", site.name)).hint(hint);
    let grant = |person: &UserRecord| {
        Some(AccessGrant {
            user: person.user_ref()?,
            until: person.closes_at(),
            refusal: refusal(person, settings, &clock, &contact)?,
            machines: person.machines.clone(),
        })
    };
    let gateways = [&site.node].into_iter().chain(&site.other_nodes).filter(|node| node.is_gateway());
    LoginPolicy {
        always_allowed,
        rule: settings.people.admitted.as_ref().map(|admitted| (admitted.names.clone(), no_access)),
        grants: records.iter().filter_map(grant).collect(),
        gateways: gateways.map(|node| node.name.clone()).collect(),
        contact,
    }
}

/// Returns what the person is told when they are refused. For a person with a grant, that is the text for the
/// time after the grant has ended. Returns `None` if the person's record gives no reason to refuse them.
pub fn refusal(
    person: &UserRecord,
    settings: &Settings,
    clock: &WallClock,
    contact: &str,
) -> Option<Failure> {
    let site = &settings.site.name;
    let hint = format!("ask {contact}");
    let sponsor = person.sponsor.as_ref().map(|name| {
        let address =
            settings.notices.address(name).map(|address| format!(" ({address})")).unwrap_or_default();
        format!("your {}, {name}{address}", person.affiliation.sponsor_title())
    });
    let because = |reason: &str| if reason.is_empty() { String::new() } else { format!(": {reason}") };
    let no_access = |message: String, hint: String| Some(Failure::new(Kind::NoAccess, message).hint(hint));
    match (&person.stage, &person.suspension) {
        (AccessStage::Left(removal), _) => {
            let day = clock.format_end(removal.at);
            no_access(format!("your access to {site} was ended on {day}{}", because(&removal.reason)), hint)
        }
        (_, Some(suspension)) => no_access(
            format!(
                "your access to {site} was suspended by {}{}",
                suspension.by,
                because(&suspension.reason)
            ),
            format!("your files have not been deleted; {hint}"),
        ),
        (AccessStage::Granted, None) => {
            let sponsor = sponsor.map(|sponsor| sponsor + ", or ").unwrap_or_default();
            no_access(
                format!("your access to {site} ended on {}", clock.format_end(person.until)),
                format!("your files have not been deleted; to renew your access, ask {sponsor}{contact}"),
            )
        }
        (AccessStage::Requested, None) => no_access(
            format!("your request for access to {site} is waiting for {}", sponsor?),
            format!("remind your {}, or {hint}", person.affiliation.sponsor_title()),
        ),
        (AccessStage::Confirmed, None) => {
            no_access(format!("your request for access to {site} is waiting for approval"), hint)
        }
        (AccessStage::Declined(denial), None) => no_access(
            format!(
                "your request for access to {site} was declined by {}{}",
                denial.by,
                because(&denial.reason)
            ),
            hint,
        ),
        (AccessStage::Unmanaged | AccessStage::Invited(_), None) => None,
    }
}

/// Returns whom people should ask for help. That is the first of these that exists: the contact in the
/// configuration, the administrators' shared addresses, and up to three of the administrators.
pub fn contact(settings: &Settings) -> String {
    let configured = settings.people.help.clone().unwrap_or_default();
    let shared = settings.notices.mail.iter().flat_map(|mail| mail.administrators.clone());
    let administrators = settings.administrators.names.iter().take(3);
    let (groups, users): (Vec<_>, Vec<_>) = administrators.partition(|name| name.starts_with('@'));
    let users = users.into_iter().map(|name| settings.notices.address(name).unwrap_or(name.clone()));
    let groups = groups.iter().map(|name| format!("a member of the group {}", name.trim_start_matches('@')));
    let personal = [join(users, " or "), join(groups, " or ")].into_iter().filter(|part| !part.is_empty());
    [configured, join(shared, " or "), join(personal, ", or ")]
        .into_iter()
        .find(|choice| !choice.is_empty())
        .unwrap_or(format!("the administrator of {}", settings.site.node.host))
}
