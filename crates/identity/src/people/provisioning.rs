//! Works out which users and keys the machines are to have, and tells the machines and the scheduler.

use std::collections::BTreeSet;

use access::{apply_registry, forbidden_nodes, has_access, is_shut_out};
use config::Settings;
use engine::AccountMember;
use linux::threads::lock;
use model::text::{join, printable};
use model::{AccessStage, Account, Failure, OidcIdentity, Time, Uid, UserRecord, UserRef};
use protocol::people::{ChangeOutcome, ProvisioningStep};
use provision::machine::{LocalNames, MachineSpec, ProvisionMode, Report, UserSpec};
use store::StoreError;

use super::actor::Actor;
use super::registry::{Progress, UserRegistry};
use super::transaction::Transaction;

/// The key of the store's setting that says whether sshd follows Rota's rules.
pub(super) const MANAGES_SSHD: &str = "sshd goes by the roll";
/// The groups whose members can use sudo on the common distributions.
const SUDO_GROUPS: [&str; 3] = ["sudo", "wheel", "admin"];

/// The site's machines, as far as the user registry changes them.
pub trait Machines: Send + Sync {
    /// Returns the names and ids of the users and groups on the nodes that answer, and the ids that own
    /// home or scratch folders there. A conflict with a user on any other node is found later, when the user
    /// is made there.
    fn names_on_nodes(&self) -> LocalNames;

    /// Writes the login policy of the settings in force on the daemon's own machine.
    fn write_login_policy(&self) -> Result<(), Failure>;

    /// Sends the login policy of the settings in force to every node, and does not wait for answers.
    fn send_login_policy(&self);

    /// Makes the daemon's own machine, and these nodes, agree with the spec.
    fn provision(
        &self,
        spec: &MachineSpec,
        nodes: Vec<String>,
        mode: ProvisionMode,
        progress: Progress,
    ) -> Reports;
}

/// What the machines have reported after provisioning.
#[derive(Default)]
pub struct Reports {
    /// The report of the daemon's own machine.
    pub local: Report,
    /// Each node's name, with its report if it answered in time.
    pub nodes: Vec<(String, Option<Report>)>,
}

/// What the registry remembers from one provisioning to the next.
#[derive(Default)]
pub(super) struct ProvisioningState {
    last_spec: MachineSpec,
    /// The nodes that have carried out all of `last_spec`.
    up_to_date_nodes: BTreeSet<String>,
    pub problems: Vec<String>,
}

/// The result of provisioning all machines once.
pub(super) struct Provisioned {
    pub outcome: ChangeOutcome,
    /// The people with a grant whose user and home exist on the daemon's own machine.
    pub ready_users: Vec<String>,
}

impl UserRegistry {
    /// Checks every user on every machine again. If `manages_sshd` is given, it first stores whether sshd is
    /// to follow Rota's rules.
    pub fn provision(
        &self,
        actor: &Actor,
        manages_sshd: Option<bool>,
        dry_run: bool,
        progress: Progress,
    ) -> Result<ChangeOutcome, Failure> {
        let transaction = self.transact(&actor.user.name, dry_run, |transaction| {
            transaction.manages_sshd = manages_sshd;
            match manages_sshd {
                _ if manages_sshd == self.manages_sshd()? => {}
                Some(true) => transaction.audit("set up sshd to use Rota's keys and access rules".into(), ""),
                Some(false) => {
                    transaction.audit("stopped sshd from using Rota's keys and access rules".into(), "")
                }
                None => {}
            }
            Ok(())
        })?;
        let mut outcome = if dry_run {
            self.preview(&transaction)?
        } else {
            ChangeOutcome { is_done: true, ..self.reconcile_now(ProvisionMode::Full, progress) }
        };
        if manages_sshd == Some(true) {
            outcome.lines.extend(lockout_warning(&transaction.settings, transaction.clock.now).map(Ok));
        }
        Ok(outcome)
    }

    /// Has a node that has just connected provisioned again.
    pub fn node_connected(&self, name: &str) {
        lock(&self.provisioning).up_to_date_nodes.remove(name);
        self.parts.context.people_wakeup.notify();
    }

    /// Returns whether sshd follows Rota's rules, or `None` if root has never said.
    pub(super) fn manages_sshd(&self) -> Result<Option<bool>, Failure> {
        self.parts.context.store().setting(MANAGES_SSHD).map_err(StoreError::failure)
    }

    /// Returns what the machines would do if the transaction were stored.
    pub(super) fn preview(&self, transaction: &Transaction) -> Result<ChangeOutcome, Failure> {
        let mut settings = (*transaction.settings).clone();
        apply_registry(&mut settings, transaction.records.clone(), transaction.clock.now);
        let mut spec = self.machine_spec(&settings)?;
        spec.keys.extend(transaction.added_keys.iter().map(|added| (added.owner.clone(), added.key.clone())));
        spec.keys.retain(|(owner, _)| !transaction.removed_users.contains(&owner.uid));
        spec.manages_sshd = transaction.manages_sshd.or(spec.manages_sshd);
        Ok(self.apply_spec(&settings, spec, ProvisionMode::DryRun, &mut drop).outcome)
    }

    /// Makes the machines agree with the settings in force.
    pub(super) fn update_machines(
        &self,
        mode: ProvisionMode,
        progress: Progress,
    ) -> Result<Provisioned, Failure> {
        self.parts.machines.write_login_policy()?;
        let settings = self.parts.context.settings();
        Ok(self.apply_spec(&settings, self.machine_spec(&settings)?, mode, progress))
    }

    fn apply_spec(
        &self,
        settings: &Settings,
        spec: MachineSpec,
        mode: ProvisionMode,
        progress: Progress,
    ) -> Provisioned {
        let dry_run = mode == ProvisionMode::DryRun;
        let nodes = self.nodes_to_provision(settings, &spec, mode);
        let reports = self.parts.machines.provision(&spec, nodes, mode, progress);
        let Report { mut steps, mut problems, unready } = reports.local;
        for (node, report) in reports.nodes {
            let Some(report) = report else {
                problems.push(format!("{node} did not answer; Rota will update it when it connects again"));
                continue;
            };
            if !dry_run && report.problems.is_empty() {
                lock(&self.provisioning).up_to_date_nodes.insert(node.clone());
            }
            steps.extend(
                report.steps.into_iter().map(|step| ProvisioningStep { machine: node.clone(), ..step }),
            );
            problems.extend(report.problems.iter().map(|problem| printable(problem).into()));
        }
        let mut ready_users = Vec::from_iter(spec.users.into_iter().map(|user| user.member.name));
        ready_users.retain(|name| !unready.contains(name));
        for result in self.update_scheduler(settings, &ready_users, dry_run) {
            match result {
                Ok(what) => steps.push(ProvisioningStep {
                    machine: settings.site.node.name.clone(),
                    what,
                    lines: None,
                }),
                Err(failure) => problems.push(failure.to_string()),
            }
        }
        Provisioned { outcome: ChangeOutcome { steps, problems, ..ChangeOutcome::default() }, ready_users }
    }

    /// Returns the nodes that must get the spec. An ordinary run leaves out the nodes that have carried it
    /// out.
    fn nodes_to_provision(
        &self,
        settings: &Settings,
        spec: &MachineSpec,
        mode: ProvisionMode,
    ) -> Vec<String> {
        let mut nodes = Vec::from_iter(settings.inventory.joined.iter().map(|node| node.name.clone()));
        if mode != ProvisionMode::DryRun {
            let mut state = lock(&self.provisioning);
            if mode == ProvisionMode::Full || state.last_spec != *spec {
                state.last_spec = spec.clone();
                state.up_to_date_nodes.clear();
            }
            nodes.retain(|name| !state.up_to_date_nodes.contains(name));
        }
        nodes
    }

    /// Tells a scheduler that keeps accounts of its own who is in which account, and who is shut out.
    fn update_scheduler(
        &self,
        settings: &Settings,
        ready_users: &[String],
        dry_run: bool,
    ) -> Vec<Result<String, Failure>> {
        let Some(scheduler) = self.parts.engines.queue.abilities().manage_accounts else {
            return Vec::new();
        };
        let mut members = Vec::new();
        for person in with_grant(settings).filter(|person| ready_users.contains(&person.user)) {
            let accounts = person.accounts.iter().map(String::as_str);
            let fallback = person.accounts.is_empty().then_some(Account::FALLBACK);
            members.extend(
                accounts.chain(fallback).map(|account| AccountMember { account, user: &person.user }),
            );
        }
        let now = self.parts.context.now();
        let shut_out = settings.people.registry.iter().filter(|person| is_shut_out(settings, person, now));
        let is_user =
            |person: &&UserRecord| person.uid.is_some_and(|uid| person.user != store::closed_uid_name(uid));
        let shut_out = shut_out.filter(is_user).map(|person| person.user.as_str());
        scheduler.update_users(&members, &Vec::from_iter(shut_out), dry_run)
    }

    /// Returns what every machine is to have under these settings.
    fn machine_spec(&self, settings: &Settings) -> Result<MachineSpec, Failure> {
        let people = &settings.people;
        let now = self.parts.context.now();
        let manages_sshd = self.manages_sshd()?;
        let store = self.parts.context.store();
        let keys = store.keys().map_err(StoreError::failure)?;
        let linked_identities = store.identities().map_err(StoreError::failure)?;
        drop(store);

        let records = people.registry.iter().filter(|person| is_shut_out(settings, person, now));
        let shut_out = BTreeSet::from_iter(records.filter_map(|person| person.uid));
        let user_spec = |person: &UserRecord| {
            Some(UserSpec {
                member: person.user_ref().filter(|user| !shut_out.contains(&user.uid))?,
                full_name: person.name.clone(),
                is_made: person.is_provisioned,
                subordinates: person.first_subordinate_id,
            })
        };
        let suspension = |person: &UserRecord| {
            Some((person.user_ref().filter(|user| shut_out.contains(&user.uid))?, person.logins_ended_at()?))
        };
        let opkssh = people.opkssh.as_ref().map(|opkssh| {
            (opkssh.clone(), subjects_at(&opkssh.issuer, settings, linked_identities, &shut_out))
        });
        Ok(MachineSpec {
            login_policy: (*people.login_policy).clone(),
            users: with_grant(settings).filter_map(user_spec).collect(),
            user_template: people.template.clone(),
            scratch: settings.site.storage.scratch().map(String::from),
            keys: keys.into_iter().map(|stored| (stored.owner, stored.key)).collect(),
            opkssh,
            suspended: people.registry.iter().filter_map(suspension).collect(),
            manages_sshd,
            announcements: settings.site.announcements.clone(),
            slurm_restrictions: people
                .registry
                .iter()
                .filter_map(|person| slurm_filter_line(settings, person, &shut_out))
                .collect(),
            shut_out,
        })
    }
}

fn with_grant(settings: &Settings) -> impl Iterator<Item = &UserRecord> {
    settings.people.registry.iter().filter(|person| person.stage == AccessStage::Granted)
}

/// Returns the users who are not shut out, each with their subject at this issuer. Besides the linked
/// identities, it takes those with which people asked for access, which are not linked until the welcome.
fn subjects_at(
    issuer: &str,
    settings: &Settings,
    linked: Vec<(UserRef, OidcIdentity)>,
    shut_out: &BTreeSet<Uid>,
) -> Vec<(UserRef, String)> {
    let unlinked =
        with_grant(settings).filter_map(|person| Some((person.user_ref()?, person.identity.clone()?)));
    let mut subjects = BTreeSet::new();
    for (user, identity) in linked.into_iter().chain(unlinked) {
        if !shut_out.contains(&user.uid) && identity.issuer == issuer {
            subjects.insert((user, identity.subject));
        }
    }
    subjects.into_iter().collect()
}

/// Returns a warning if sshd would refuse people who can use sudo, and who could therefore undo the set-up.
fn lockout_warning(settings: &Settings, now: Time) -> Option<String> {
    let sudoers = SUDO_GROUPS.into_iter().filter_map(|group| settings.users.members(group)).flatten();
    let refused = sudoers.filter(|user| !has_access(settings, user.uid, now));
    let names = BTreeSet::from_iter(refused.map(|user| user.name));
    let advice =
        "to let them log in over SSH, list them under `administrators` or `admit` in the configuration";
    (!names.is_empty())
        .then(|| format!("sshd refuses logins by {}, who can use sudo; {advice}", join(names, " and ")))
}

/// Returns the person's line for Slurm's submit filter, if they are restricted. After the uid, it has either
/// `closed`, or the partitions that the person may use and the nodes that they may not use.
fn slurm_filter_line(settings: &Settings, person: &UserRecord, shut_out: &BTreeSet<Uid>) -> Option<String> {
    let uid = person.uid?;
    if shut_out.contains(&uid) {
        return Some(format!("{uid} closed\n"));
    }
    let nodes = forbidden_nodes(settings, person);
    if person.stage != AccessStage::Granted || (person.partitions.is_empty() && nodes.is_empty()) {
        return None;
    }
    Some(format!("{uid} partitions={} exclude={}\n", person.partitions.join(","), nodes.join(",")))
}
