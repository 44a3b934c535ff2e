//! People's access and the login message, in plain words.

use model::text::{count, join};
use model::{AccessStage, Booking, Failure, Holder, Time, UserRecord, WallClock};
use protocol::people::{CallerAccess, ChangeOutcome, Motd, Opkssh};

/// Reads the end of someone's access as it is typed, which is a time or `never`.
pub fn parse_end(text: &str, wall: &WallClock) -> Result<Time, Failure> {
    if text.trim().eq_ignore_ascii_case("never") {
        Ok(Time::NEVER)
    } else {
        timespec::parse_end(text, wall.now, wall)
    }
}

/// Reads a list of names as it is typed. The word `all` gives the empty list, which stands for no
/// restriction.
pub fn parse_list(text: &str) -> Vec<String> {
    if text.trim() == "all" {
        return Vec::new();
    }
    text.split([',', ' ']).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Returns the state of a person's access at the time `now`, such as "invited", "active" or "expired".
pub fn state(person: &UserRecord, now: Time) -> &'static str {
    match person.stage {
        AccessStage::Left(_) => "left",
        _ if person.suspension.is_some() => "suspended",
        AccessStage::Unmanaged => "user",
        AccessStage::Invited(_) => "invited",
        AccessStage::Requested => "unconfirmed",
        AccessStage::Confirmed => "unapproved",
        AccessStage::Declined(_) => "declined",
        AccessStage::Granted if person.until <= now => "expired",
        AccessStage::Granted if person.awaits_welcome => "preparing",
        AccessStage::Granted => "active",
    }
}

/// Says who put a person in the present state or whom the person waits for, or else lists the person's roles.
pub fn detail(person: &UserRecord) -> String {
    match (&person.suspension, &person.stage) {
        (_, AccessStage::Left(denial) | AccessStage::Declined(denial)) | (Some(denial), _) => {
            let separator = if denial.reason.is_empty() { "" } else { ": " };
            format!("by {}{separator}{}", denial.by, denial.reason)
        }
        (_, AccessStage::Invited(invitation)) => format!("by {}", invitation.by),
        (_, AccessStage::Requested) => {
            format!("waiting for {}", person.sponsor.as_deref().unwrap_or_default())
        }
        _ if person.wants_renewal => "has asked for an extension".into(),
        _ => join(roles(person), ", "),
    }
}

/// Returns a person's roles, with "administrator" first, and then each account that the person manages.
pub fn roles(person: &UserRecord) -> Vec<String> {
    let mut roles = Vec::new();
    if person.is_administrator {
        roles.push("administrator".into());
    }
    roles.extend(person.manages.iter().map(|account| format!("manager of {account}")));
    roles
}

/// Returns a person's affiliation. An ordinary user who never asked for access has none.
pub fn affiliation(person: &UserRecord) -> Option<&'static str> {
    (person.stage != AccessStage::Unmanaged).then(|| person.affiliation.name())
}

/// Returns the end of the access that a person has or asks for, if that access has an end.
pub fn end(person: &UserRecord) -> Option<Time> {
    let has_terms =
        !matches!(person.stage, AccessStage::Unmanaged | AccessStage::Declined(_) | AccessStage::Left(_));
    (has_terms && person.until != Time::NEVER).then_some(person.until)
}

/// Returns the facts that are known about a person, each after its label.
pub fn facts(person: &UserRecord, wall: &WallClock) -> Vec<(&'static str, String)> {
    let facts = [
        ("Name", person.name.clone()),
        ("User", person.user.clone()),
        ("Address", person.annotated_email()),
        (
            "State",
            join(
                [state(person, wall.now).into(), detail(person)].iter().filter(|part| !part.is_empty()),
                ", ",
            ),
        ),
        ("Affiliation", affiliation(person).unwrap_or_default().into()),
        ("Account", person.accounts.join(", ")),
        ("Sponsor", person.sponsor.clone().unwrap_or_default()),
        ("Machines", person.machines.join(", ")),
        ("Partitions", person.partitions.join(", ")),
        ("Until", end(person).map(|end| wall.format_end(end)).unwrap_or_default()),
        (
            "Single sign-on ID",
            person.identity.as_ref().map(|identity| identity.subject.clone()).unwrap_or_default(),
        ),
        ("Purpose", person.purpose.clone()),
    ];
    facts.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

/// Returns the reason for each person who was refused.
pub fn refusals(outcome: &ChangeOutcome) -> Vec<String> {
    outcome.lines.iter().filter_map(|line| Some(line.as_ref().err()?.to_string())).collect()
}

/// Returns the text of `~/.opk/config.yml`, which later releases of opkssh read.
pub fn opkssh_config(opkssh: &Opkssh, site: &str) -> String {
    // A JSON string is also a quoted YAML string.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let site = quoted(site);
    let issuer = quoted(&opkssh.issuer);
    let client_id = quoted(&opkssh.client_id);
    let secret = match &opkssh.client_secret {
        Some(secret) => format!("client_secret: {}\n    ", quoted(secret)),
        None => String::new(),
    };
    let addresses = join(
        [3000, 10001, 11110].map(|port| format!("      - http://localhost:{port}/login-callback\n")),
        "",
    );
    format!(
        "default_provider: {site}\nproviders:\n  - alias: {site}\n    issuer: {issuer}\n    \
         client_id: {client_id}\n    {secret}scopes: openid profile email\n    redirect_uris:\n{addresses}"
    )
}

/// Says until when the user has access, or why the user has none. Returns `None` for access without an end.
pub fn access(own: &CallerAccess, wall: &WallClock) -> Option<String> {
    if let Some(refusal) = &own.refusal {
        return Some(refusal.to_string());
    }
    let person = own.person.as_ref().filter(|person| person.stage == AccessStage::Granted)?;
    let more = match (own.ends_soon, person.wants_renewal) {
        (true, false) => "; run `rota people renew` to ask for an extension",
        (true, true) => "; you have asked for an extension",
        _ => "",
    };
    Some(format!("until {}{more}", wall.format_end(end(person)?)))
}

/// Returns the lines of the login message, each after its heading.
pub fn motd(motd: &Motd, wall: &WallClock) -> Vec<(&'static str, String)> {
    /// The most lines under one heading. Announcements are never cut short.
    const MAX_LINES: usize = 4;
    let (windows, own): (Vec<_>, Vec<_>) =
        motd.bookings.iter().partition(|booking| booking.holder == Holder::Maintenance);
    let describe_window = |booking: &Booking| {
        let separator = if booking.note.is_empty() { "" } else { ": " };
        format!("{}{separator}{}", booking.describe(wall), booking.note)
    };
    let jobs = match (motd.running, motd.waiting) {
        (0, 0) => "none".into(),
        (running, waiting) => format!("{running} running, {waiting} waiting"),
    };
    let describe_area = |fill: &model::StorageUsage| {
        let level = fill.level?;
        let whose = if fill.is_shared() { " (whole disk)" } else { "" };
        Some(format!("{} {}{whose}", fill.area, level.describe()))
    };
    let awaiting = (motd.awaiting > 0).then(|| {
        format!(
            "{} waiting for your decision; run `rota people` to see who is asking",
            count(motd.awaiting, "request")
        )
    });
    let sections: [(_, Vec<String>); 10] = [
        ("News", motd.announcements.clone()),
        ("Problem", motd.problems.clone()),
        (
            "Maintenance",
            windows.into_iter().map(describe_window).chain(motd.slurm_maintenance.clone()).collect(),
        ),
        ("Reserved", motd.slurm_reservations.clone()),
        ("Booked", own.iter().map(|booking| booking.describe(wall)).collect()),
        ("Jobs", vec![jobs]),
        ("Budget", motd.budgets.iter().map(|balance| crate::budget::summary(balance, wall)).collect()),
        ("Storage", motd.fills.iter().filter_map(describe_area).collect()),
        ("Access", access(&motd.access, wall).into_iter().collect()),
        ("People", awaiting.into_iter().collect()),
    ];
    let mut message = Vec::new();
    for (heading, mut lines) in sections {
        if lines.len() > MAX_LINES && heading != "News" {
            let more = lines.drain(MAX_LINES - 1..).count();
            lines.push(format!("and {more} more"));
        }
        message.extend(lines.into_iter().map(|line| (heading, line)));
    }
    message
}
