//! Exporting all that Rota holds on a person, and erasing it.

use std::fs;
use std::path::PathBuf;

use engine::SyncReason;
use identity::people::Progress;
use linux::threads::lock;
use model::text::{count, join};
use model::{Failure, Holder, Job, JobId, Kind, OrFail, Period, UnixUser};
use protocol::people::{ChangeOutcome, PeopleReply};
use protocol::{JobQuery, Reply};
use serde_json::{Value, json};
use store::{Holdings, Person, Store, StoreError};
use supervisor::JobFolder;

use crate::requests::Service;
use crate::requests::connection::{Connection, RequestError};

/// The most records in one message of an export. A script can be large.
const RECORDS_AT_ONCE: usize = 5;

impl Connection<'_> {
    /// Sends all that Rota holds on a person, or on the caller.
    pub fn export_person(&mut self, who: Option<String>) -> Result<PeopleReply, RequestError> {
        let service = self.service;
        let caller = self.user()?;
        let is_own = who.is_none();
        let mut person = service.identify(who.as_ref().unwrap_or(&caller.name))?;
        if is_own {
            // The name may once have been someone else's, or be the address in a stranger's request.
            let settings = service.context.settings();
            let own =
                settings.people.registry.iter().filter(|record| record.user_ref().as_ref() == Some(&caller));
            person.record_ids = own.map(|record| record.id).collect();
            person.user.clone_from(&caller.name);
            person.uid = Some(caller.uid);
        }
        service.guard.save_samples()?;
        let mut send = |part: &str, records: Vec<Value>| {
            let pages = records.chunks(RECORDS_AT_ONCE).chain(records.is_empty().then_some(&[][..]));
            for page in pages {
                let reply = PeopleReply::Exported { part: part.into(), records: page.into() };
                self.wire.send(&Reply::People(reply.into()))?;
            }
            Ok::<(), RequestError>(())
        };
        let settings = service.context.settings();
        let summary = json!({
            "site": settings.site.name,
            "exported_at": service.context.now(),
            "user": person.user,
            "uid": person.uid,
            "addresses": person.addresses,
            "accounts": Vec::from_iter(settings.site.accounts_of(&person.user)),
        });
        send("person", vec![summary])?;
        let mut found = 0;
        service.history.export(&person, is_own, |part, records| {
            found += records.len();
            send(part, records)
        })?;
        if !is_own && found > 0 {
            service.context.audit(&caller.name, format!("exported the data of {}", handle(&person)), "");
        }
        let line = match found {
            0 => format!("Rota has no data about {}", handle(&person)),
            _ => format!("exported {} about {}", count(found, "record"), handle(&person)),
        };
        Ok(PeopleReply::Done(ChangeOutcome {
            lines: vec![Ok(line)],
            is_done: true,
            ..ChangeOutcome::default()
        }))
    }
}

impl Service {
    fn identify(&self, who: &str) -> Result<Person, Failure> {
        let mut person = self.registry.identify(who)?;
        let mut names = self.history.past_full_names(&person).map_err(StoreError::failure)?;
        // A name that someone else has means this person only together with their user name.
        let registry = &self.context.settings().people.registry;
        for name in &mut names {
            if registry
                .iter()
                .any(|other| other.name.contains(name.as_str()) && !person.record_ids.contains(&other.id))
            {
                *name = format!("{name} ({})", person.user);
            }
        }
        person.full_names.extend(names);
        person.full_names.sort();
        person.full_names.dedup();
        Ok(person)
    }

    /// Erases someone who has left, or with `dry_run` says what that would do. The outcome counts one change
    /// if there is anything to erase.
    pub(super) fn erase_person(
        &self,
        by: &str,
        who: &str,
        every_mention: bool,
        dry_run: bool,
        progress: Progress,
    ) -> Result<ChangeOutcome, Failure> {
        let store = lock(&self.erasure_store);
        let person = self.identify(who)?;
        self.check_is_gone(&person)?;
        self.guard.save_samples().map_err(StoreError::failure)?;
        progress("searching the database".into());
        let holdings = store.holdings(&person, every_mention).map_err(StoreError::failure)?;
        let is_unfinished = store.has_unfinished_erasure().map_err(StoreError::failure)?;
        let copies = store::old_copies(&self.paths.state, &person);
        let has_work = !holdings.is_empty() || !copies.is_empty() || is_unfinished;
        let name = handle(&person);

        let mut outcome = ChangeOutcome::default();
        let mut lines = Vec::new();
        if !has_work {
            lines.push(format!("there is no data about {name} left to erase"));
        } else if dry_run {
            lines
                .extend(is_unfinished.then(|| "would finish an earlier erasure that was interrupted".into()));
            if !holdings.is_empty() {
                lines.push(format!("would erase {name} from {}", describe(&holdings)));
            }
            lines.extend(
                copies
                    .iter()
                    .map(|copy| format!("would delete {}, an old copy of the database", copy.display())),
            );
        } else {
            let cut_short = |failure: Failure| Failure {
                hint: Some(format!("the erasure is not complete; run `rota people erase {who}` again")),
                ..failure
            };
            if !holdings.is_empty() {
                let pseudonym = store.begin_erasure().map_err(StoreError::failure)?;
                let erase = |progress: Progress| {
                    self.erase_records(&store, &person, &pseudonym, every_mention, progress)
                };
                outcome.problems = self.registry.while_erasing(progress, erase).map_err(cut_short)?.problems;
                self.context.audit(by, format!("erased a person, who is now called {}", pseudonym.name), "");
                lines.push(format!("erased {name} from {}", describe(&holdings)));
                lines.push(format!("their usage is kept under the name {}", pseudonym.name));
            }
            lines.extend(delete_copies(&copies).map_err(cut_short)?);
            progress("rewriting the database file".into());
            store.finish_erasure().map_err(|error| cut_short(error.failure()))?;
            lines.push("the database file has been rewritten".into());
            self.engines.sync(SyncReason::ErasureStored)?;
        }
        if !(has_work && dry_run) {
            lines.extend(self.describe_mentions(&person, every_mention)?);
        }
        if has_work {
            lines.extend(self.out_of_reach(&person));
        }
        let lines = lines.into_iter().map(Ok).collect();
        Ok(ChangeOutcome { lines, is_done: !dry_run, changed: has_work.into(), ..outcome })
    }

    /// Fails while anything would bring the person's name back: their access, a job, a booking or a process.
    fn check_is_gone(&self, person: &Person) -> Result<(), Failure> {
        self.registry.check_has_left(person)?;
        let name = &person.user;
        let refuse = |what: String, hint: String| {
            Err(Failure::new(Kind::Conflict, format!("{name} {what}")).hint(hint))
        };
        self.engines.catch_up();
        let jobs = self.engines.list(&JobQuery::default())?.filter(|view| view.job.owner.name == *name);
        let jobs = Vec::from_iter(jobs.map(|view| view.job));
        if let Some(first) = jobs.first() {
            let what =
                format!("still has {} in the queue", count(jobs.iter().map(Job::count).sum::<u32>(), "job"));
            return refuse(
                what,
                format!("wait for the jobs to end, or cancel them with `scancel -u {}`", first.owner.uid),
            );
        }
        self.bookings.refresh_groups()?;
        let now = self.context.now();
        let bookings = self.history.bookings(Period::onwards(now)).map_err(StoreError::failure)?;
        for booking in bookings.iter().filter(|booking| !booking.is_over(now)) {
            let id = booking.id;
            match &booking.holder {
                holder if holder.members().iter().all(|member| member.name != *name) => {}
                Holder::Group(group, _) => {
                    let hint = format!(
                        "if {group} is a Unix group, remove the person from it; if it is an account, run \
                         `rota admin account {group} --remove {name}`"
                    );
                    return refuse(format!("is still in {group}, which has booking {id}"), hint);
                }
                _ => {
                    return refuse(
                        format!("still has booking {id}"),
                        format!("run `rota bookings release {id}` to end the booking"),
                    );
                }
            }
        }
        let cluster = self.cluster()?;
        let guards = cluster.machines.values().map(|machine| &machine.guard).chain([&cluster.guard]);
        let mut processes =
            guards.flat_map(|guard| &guard.readings).flat_map(|reading| reading.processes.iter().flatten());
        match processes.find(|process| process.owner.name == *name) {
            Some(process) => refuse(
                format!("still has process {} on a GPU", process.pid),
                "end the process; run `rota admin guard` to see which GPU it is on".into(),
            ),
            None => Ok(()),
        }
    }

    /// Erases the person from the daemon's memory and from its store. Memory comes first, so that it writes
    /// nothing back.
    fn erase_records(
        &self,
        store: &Store,
        person: &Person,
        pseudonym: &UnixUser,
        every_mention: bool,
        progress: Progress,
    ) -> Result<(), Failure> {
        // Their access may have come back while the store was searched.
        self.registry.check_has_left(person)?;
        self.engines.sync(SyncReason::PersonErased { user: &person.user, pseudonym })?;
        self.app_shares.forget(&person.user)?;
        self.storage.forget(&person.user);
        self.remove_job_folders(person).map_err(StoreError::failure)?;
        let mut on_step = |noun: &str| progress(format!("erasing the person from each {noun}"));
        store.erase(person, pseudonym, every_mention, &mut on_step).map_err(StoreError::failure)?;
        self.bookings.rewrite_stored(|| store.erase_from_calendar(person, pseudonym, every_mention))
    }

    /// Removes the folders that the person's jobs have left. A job's folder has its script.
    fn remove_job_folders(&self, person: &Person) -> Result<(), StoreError> {
        for folder in fs::read_dir(&self.paths.jobs).into_iter().flatten().flatten() {
            let name = folder.file_name().into_string().unwrap_or_default();
            let attempt =
                name.split_once('.').and_then(|(id, restarts)| id.parse().ok().zip(restarts.parse().ok()));
            let Some((id, restarts)) = attempt else { continue };
            for job in self.history.jobs(&[JobId(id)])? {
                if job.owner.name == person.user && job.ending().is_some() {
                    JobFolder::of(&self.paths.jobs, &Job { restarts, ..job }).remove();
                }
            }
        }
        Ok(())
    }

    /// Says where the person's name still stands as a word, and what can be done about that.
    fn describe_mentions(&self, person: &Person, every_mention: bool) -> Result<Vec<String>, Failure> {
        let mentions = self.history.mentions(person).map_err(StoreError::failure)?;
        if mentions.is_empty() {
            return Ok(Vec::new());
        }
        let name = handle(person);
        let mut lines = vec![format!(
            "their name or email address still appears in {}, where it may mean something else",
            describe(&mentions)
        )];
        let is_text = |noun: &str| ["notice", "audit record", "booking", "access record"].contains(&noun);
        if !every_mention && mentions.iter().any(|(noun, _)| is_text(noun)) {
            lines.push(format!(
                "run `rota people erase {name} --every-mention` to also replace it in notices, notes and \
                 reasons"
            ));
        }
        Ok(lines)
    }

    /// Lists the places that may have data on the person, and that Rota can't change.
    fn out_of_reach(&self, person: &Person) -> Vec<String> {
        let settings = self.context.settings();
        let joined = settings.inventory.joined.iter().map(|node| settings.site.node_named(&node.name));
        // A node that has moved to Slurm no longer hears from the daemon about its old queue.
        let on_slurm = Vec::from_iter(
            joined.filter(|node| !settings.site.is_outside_queue(node)).map(|node| &node.name),
        );
        let mut unreachable = self.fleet.unreachable_nodes();
        unreachable.retain(|name| !on_slurm.contains(&name));
        let has_user = settings.users.uid_named(&person.user).is_some();
        let last_backup =
            store::last_backup(&self.paths.state).map(|file| format!(", such as {}", file.display()));
        let last_backup = last_backup.unwrap_or_default();
        let places = [
            Some(format!(
                "backups of the database{last_backup}, which contain all their data until the backups are \
                 replaced"
            )),
            Some("their home folder, scratch folder, job logs and crontab".into()),
            has_user.then(|| "their Unix user".into()),
            settings.file.as_ref().map(|file| format!("the configuration, {}", file.display())),
            Some("the system log, and the emails and chat messages that were already sent".into()),
            settings
                .slurm()
                .map(|_| "Slurm's database and logs, and Rota's copy of Slurm's list of users".into()),
            (!on_slurm.is_empty()).then(|| {
                format!(
                    "the databases on {}, if jobs ran there before the move to Slurm",
                    join(&on_slurm, ", ")
                )
            }),
            (!unreachable.is_empty()).then(|| {
                format!(
                    "the databases on {} right now; each node erases the data when it connects again",
                    join(&unreachable, ", ")
                )
            }),
        ];
        let items = places.into_iter().flatten().map(|place| format!("  {place}"));
        ["Rota can't erase their data from:".into()].into_iter().chain(items).collect()
    }
}

/// Returns what the person is called in messages.
fn handle(person: &Person) -> &str {
    let names = [&person.user].into_iter().chain(&person.addresses).chain(&person.full_names);
    names.map(String::as_str).find(|name| !name.is_empty()).unwrap_or("that person")
}

fn describe(holdings: &Holdings) -> String {
    join(holdings.iter().map(|(noun, number)| count(*number, noun)), ", ")
}

/// Deletes old copies of the store, and returns a line for each.
fn delete_copies(copies: &[PathBuf]) -> Result<Vec<String>, Failure> {
    let delete = |copy: &PathBuf| {
        fs::remove_file(copy).or_cannot(|| format!("delete {}", copy.display()))?;
        Ok(format!("deleted {}, an old copy of the database", copy.display()))
    };
    copies.iter().map(delete).collect()
}
