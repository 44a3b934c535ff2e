//! The people's records, with the audit log's entries and the notice of the request for access.

use config::Settings;
use model::{AccessStage, Cycle, Failure, Notice, Span, Time, Topic, UserRecord};
use store::{Store, StoreResult};

use crate::lab::Lab;
use crate::scenario::{Length, Person};

/// How long the request for access has waited.
const REQUEST_AGE: Span = Span::hours(3);

pub fn records(lab: &Lab) -> Result<Vec<UserRecord>, Failure> {
    (1..).zip(&lab.scenario.people).map(|(id, person)| record(lab, id, person)).collect()
}

fn record(lab: &Lab, id: u32, person: &Person) -> Result<UserRecord, Failure> {
    let now = lab.start.now;
    let user = lab.people.playing(&person.user)?;
    let sponsor = person.sponsor.as_ref().map(|sponsor| lab.people.playing(sponsor)).transpose()?;
    let (stage, age) = match person.asks {
        Some(_) => (AccessStage::Confirmed, REQUEST_AGE),
        None => (AccessStage::Granted, lab.scenario.history.0),
    };
    Ok(UserRecord {
        id,
        user: user.name.clone(),
        uid: Some(user.uid),
        email: format!("{}@example.org", user.name),
        is_email_trusted: true,
        affiliation: person.affiliation,
        accounts: vec![person.account.clone()],
        manages: Vec::from_iter(person.manages.then(|| person.account.clone())),
        is_administrator: *user == lab.people.visitor,
        sponsor: sponsor.map(|sponsor| sponsor.name.clone()),
        until: person
            .ends_in
            .map_or(Time::NEVER, |Length(left)| lab.start.cycle(Cycle::Day, now + left).until),
        purpose: person.asks.clone().unwrap_or_default(),
        stage,
        since: now - age,
        ..UserRecord::default()
    })
}

pub fn save(store: &Store, records: &[UserRecord], lab: &Lab, settings: &Settings) -> StoreResult<()> {
    let visitor = &lab.people.visitor;
    for person in records {
        store.save_person(person)?;
        let name = &person.user;
        let entry = |by: &str, what| context::audit::entry(person.since, by, what, "", None);
        if person.has_open_request() {
            store.save_audit_entry(entry(name, format!("{name} asked for access")))?;
            let subject = format!("{name} asks for access, and needs approval");
            let body =
                format!("{}\nTo approve the request, run `rota people approve {name}`.", person.purpose);
            let notice = Notice::new(person.since, Topic::People, [visitor.into()], subject, body);
            context::notices::post(store, settings, &notice, None)?;
        } else if *name != visitor.name {
            store.save_audit_entry(entry(&visitor.name, format!("approved {name}'s request for access")))?;
        }
    }
    Ok(())
}
