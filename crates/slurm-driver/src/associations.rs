//! Reading Slurm's accounts and limits from the output of `sacctmgr`.
//!
//! An association is Slurm's record of an account, or of a user in an account. Limits are set on
//! associations and on qualities of service (QOS).

use std::collections::{BTreeMap, HashMap};

use model::{Account, Failure, Limit, LimitMetric, LimitScope, ResolvedResources, Span};
use serde::{Deserialize, Serialize};
use slurm_compat::values::duration;

use crate::partitions::PartitionAccess;
use crate::table::unreadable;

/// The account that all others descend from.
pub(crate) const ROOT_ACCOUNT: &str = "root";
/// The name under which Slurm counts GPUs of any type.
pub(crate) const GPUS: &str = "gres/gpu";

const ASSOCIATION_FORMAT: &str = "format=Account,User,Partition,ParentName,Share,QOS,\
                                  GrpTRES,GrpJobs,GrpSubmit,GrpTRESMins,MaxTRES,MaxJobs,MaxSubmit,MaxWall";
const QOS_FORMAT: &str = "format=Name,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRES,MaxWall,\
                          MaxTRESPerNode,GrpTRES,MaxTRESPA";

/// The highest amount of each trackable resource (TRES) that has a limit, such as 2 for `gres/gpu`.
pub type TresLimits = BTreeMap<String, u64>;

/// The limits on all jobs of an association together, or of one user in a QOS.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TotalLimits {
    #[serde(rename = "resources")]
    pub resources: TresLimits,
    #[serde(rename = "running")]
    pub running: Option<u32>,
    #[serde(rename = "queued")]
    pub queued: Option<u32>,
}

/// The limits on one job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobLimits {
    #[serde(rename = "resources")]
    pub resources: TresLimits,
    #[serde(rename = "time")]
    pub time: Option<Span>,
}

/// An account, or a user in an account.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Association {
    #[serde(rename = "account")]
    pub account: String,
    /// The user's name in lower case. It is empty in the account's own association.
    #[serde(rename = "user")]
    pub user: String,
    /// The only partition that the association is for, or an empty text.
    #[serde(rename = "partition")]
    pub partition: String,
    /// The account above, in an account's own association.
    #[serde(rename = "parent")]
    pub parent: String,
    #[serde(rename = "shares")]
    pub shares: u32,
    #[serde(rename = "qos")]
    pub qos: Vec<String>,
    /// Slurm's `Grp` limits, which count this association and all below it together.
    #[serde(rename = "group")]
    pub group: TotalLimits,
    #[serde(rename = "gpu_minutes")]
    pub gpu_minutes: Option<u64>,
    /// Slurm's `MaxJobs` and `MaxSubmitJobs`, which each user below inherits.
    #[serde(rename = "each_user")]
    pub each_user: TotalLimits,
    /// These are inherited too.
    #[serde(rename = "each_job")]
    pub each_job: JobLimits,
}

/// A quality of service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Qos {
    #[serde(rename = "each_user")]
    pub each_user: TotalLimits,
    #[serde(rename = "each_job")]
    pub each_job: JobLimits,
    /// The lower of the limits on all of its jobs together, and on those of one account.
    #[serde(rename = "shared")]
    pub shared: TresLimits,
}

/// What slurmdbd holds on the accounts and limits of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accounts {
    #[serde(rename = "associations")]
    pub associations: Vec<Association>,
    #[serde(rename = "qos")]
    pub qos: BTreeMap<String, Qos>,
    /// Each user's default account.
    #[serde(rename = "defaults")]
    pub defaults: BTreeMap<String, String>,
    /// What `PrivateData` in `slurmdbd.conf` hides from other users, such as `jobs`.
    #[serde(rename = "private_data", default)]
    pub private_data: Vec<String>,
}

/// Returns the values of slurmdbd's `PrivateData`. `sacctmgr show configuration` lists the controller's
/// settings first, and slurmdbd's after them.
fn private_data(configuration: &str) -> Vec<String> {
    let mut settings = configuration.lines().filter_map(|line| line.split_once('='));
    let last = settings.rfind(|(key, _)| key.trim() == "PrivateData");
    last.into_iter().flat_map(|(_, value)| value.trim().split(',')).map(String::from).collect()
}

impl Accounts {
    /// Reads the accounts through `sacctmgr`, which returns the output for the given arguments.
    pub fn read(
        cluster: &str,
        sacctmgr: impl Fn(&[&str]) -> Result<String, Failure>,
    ) -> Result<Self, Failure> {
        let cluster = format!("Cluster={cluster}");
        let show = |words: &[&str]| sacctmgr(&[&["--noheader", "--parsable2", "show"], words].concat());
        let associations = show(&["associations", &cluster, ASSOCIATION_FORMAT])?;
        let qos = show(&["qos", QOS_FORMAT])?;
        let users = show(&["users", &cluster, "format=User,DefaultAccount"])?;
        let configuration = sacctmgr(&["show", "configuration"])?;
        Ok(Self {
            private_data: private_data(&configuration),
            associations: rows(&associations)?.into_iter().map(association).collect(),
            qos: rows(&qos)?.into_iter().map(named_qos).collect(),
            defaults: rows(&users)?
                .into_iter()
                .map(|[user, account]| (user.into(), account.into()))
                .collect(),
        })
    }

    /// Returns what the database will hold once it has these accounts, and these limits for everyone.
    pub fn with_members(accounts: &[Account], for_everyone: impl Fn(LimitMetric) -> Option<u32>) -> Self {
        let mut root = Association { account: ROOT_ACCOUNT.into(), ..Association::default() };
        root.each_user.running = for_everyone(LimitMetric::Running);
        root.each_user.queued = for_everyone(LimitMetric::Queued);
        root.each_job.time = for_everyone(LimitMetric::Time).map(|seconds| Span::seconds(seconds.into()));
        let mut associations = vec![root];
        for account in accounts {
            for user in [&String::new()].into_iter().chain(&account.users) {
                let (account, user) = (account.name.to_lowercase(), user.to_lowercase());
                associations.push(Association { account, user, ..Association::default() });
            }
        }
        let mut normal = Qos::default();
        normal
            .each_user
            .resources
            .extend(for_everyone(LimitMetric::Gpus).map(|max| (GPUS.into(), max.into())));
        Self {
            associations,
            qos: [(ResolvedResources::DEFAULT_QOS.into(), normal)].into(),
            ..Self::default()
        }
    }

    /// Returns the user's associations.
    pub fn of_user(&self, user: &str) -> impl Iterator<Item = &Association> + use<'_> {
        let user = user.to_lowercase();
        self.associations.iter().filter(move |association| association.user.eq_ignore_ascii_case(&user))
    }

    /// Returns the account's own association.
    pub fn account(&self, name: &str) -> Option<&Association> {
        self.associations
            .iter()
            .find(|association| association.user.is_empty() && association.account == name)
    }

    /// Returns the association of the account, and then those of the accounts above it.
    pub(crate) fn lineage(&self, account: &str) -> impl Iterator<Item = &Association> + use<'_> {
        let chain = std::iter::successors(self.account(account), |below| self.account(&below.parent));
        chain.take(self.associations.len())
    }

    /// Returns the accounts as Rota has them. The root account is left out unless ordinary users are in it.
    pub fn site_accounts(&self) -> Vec<Account> {
        let mut users = HashMap::<&str, Vec<String>>::new();
        for association in self.associations.iter().filter(|association| !association.user.is_empty()) {
            users.entry(&association.account).or_default().push(association.user.clone());
        }
        let mut accounts = Vec::new();
        for own in self.associations.iter().filter(|association| association.user.is_empty()) {
            let mut users = users.remove(own.account.as_str()).unwrap_or_default();
            users.sort();
            users.dedup();
            if own.account != ROOT_ACCOUNT || users.iter().any(|user| user != "root") {
                accounts.push(Account { name: own.account.clone(), users, shares: own.shares });
            }
        }
        accounts
    }

    /// Returns the default account of each user who is in several of these accounts.
    pub fn chosen_defaults(&self, accounts: &[Account]) -> BTreeMap<String, String> {
        let mut memberships = HashMap::<&String, Vec<&String>>::new();
        for account in accounts {
            for user in &account.users {
                memberships.entry(user).or_default().push(&account.name);
            }
        }
        let mut defaults = self.defaults.clone();
        defaults.retain(|user, default| {
            memberships.get(user).is_some_and(|names| names.len() > 1 && names.contains(&&*default))
        });
        defaults
    }

    /// Returns the shares of the users whose share is not 1.
    pub fn user_shares(&self) -> BTreeMap<String, u32> {
        let users = self.associations.iter().filter(|association| !association.user.is_empty());
        users.filter(|user| user.shares != 1).map(|user| (user.user.clone(), user.shares)).collect()
    }

    /// Returns those limits that Rota has words for. An inherited limit is listed only where it is set.
    pub fn limits(&self, partitions: &[PartitionAccess]) -> Vec<Limit> {
        let accounts = self.associations.iter().filter(|association| association.user.is_empty());
        let accounts: HashMap<&String, &Association> = accounts.map(|own| (&own.account, own)).collect();
        let mut limits = Vec::new();
        for association in &self.associations {
            let (scope, above) = match (association.user.as_str(), association.account.as_str()) {
                ("", ROOT_ACCOUNT) => (LimitScope::Everyone, None),
                ("", name) => (LimitScope::Account(name.into()), accounts.get(&association.parent)),
                (name, _) => (LimitScope::User(name.into()), accounts.get(&association.account)),
            };
            let inherited = above.map(|above| amounts(&above.each_user, &above.each_job)).unwrap_or_default();
            let mut own = amounts(&association.each_user, &association.each_job);
            own.retain(|amount| !inherited.contains(amount));
            // What the whole cluster may have together is no limit on each user.
            if scope != LimitScope::Everyone {
                own.extend(amounts(&association.group, &JobLimits::default()));
                own.extend(association.gpu_minutes.map(|minutes| (LimitMetric::GpuHours, minutes / 60)));
            }
            limits.extend(own.into_iter().map(|amount| limit(scope.clone(), amount)));
        }
        for (name, qos) in &self.qos {
            let is_its_own = |partition: &&PartitionAccess| partition.own_qos.as_ref() == Some(name);
            let mut scopes = Vec::from_iter(
                partitions.iter().filter(is_its_own).map(|own| LimitScope::Partition(own.name.clone())),
            );
            if name == ResolvedResources::DEFAULT_QOS {
                scopes.push(LimitScope::Everyone);
            } else if scopes.is_empty() {
                scopes.push(LimitScope::Qos(name.clone()));
            }
            for amount in amounts(&qos.each_user, &qos.each_job) {
                limits.extend(scopes.iter().map(|scope| limit(scope.clone(), amount)));
            }
        }
        limits
    }
}

fn amounts(total: &TotalLimits, job: &JobLimits) -> Vec<(LimitMetric, u64)> {
    let all = [
        (LimitMetric::Gpus, total.resources.get(GPUS).copied()),
        (LimitMetric::Running, total.running.map(u64::from)),
        (LimitMetric::Queued, total.queued.map(u64::from)),
        (LimitMetric::Time, job.time.map(Span::whole_seconds)),
    ];
    all.into_iter().filter_map(|(metric, amount)| Some((metric, amount?))).collect()
}

fn limit(scope: LimitScope, (metric, amount): (LimitMetric, u64)) -> Limit {
    Limit::new(scope, metric, Some(amount.try_into().unwrap_or(u32::MAX)))
}

/// Splits a listing into rows of `N` fields.
fn rows<const N: usize>(text: &str) -> Result<Vec<[&str; N]>, Failure> {
    let row =
        |line| Vec::from_iter(str::split(line, '|')).try_into().map_err(|_| unreadable("sacctmgr", line));
    text.lines().filter(|line| !line.is_empty()).map(row).collect()
}

fn association(row: [&str; 14]) -> Association {
    let [account, user, partition, parent, shares, qos, limits @ ..] = row;
    let [group_tres, group_running, group_queued, minutes, job_tres, running, queued, time] = limits;
    Association {
        account: account.into(),
        user: user.into(),
        partition: partition.into(),
        parent: parent.into(),
        shares: shares.parse().unwrap_or(1),
        qos: qos.split(',').filter(|name| !name.is_empty()).map(String::from).collect(),
        group: total_limits(group_tres, group_running, group_queued),
        gpu_minutes: tres_limits(minutes).get(GPUS).copied(),
        each_user: total_limits("", running, queued),
        each_job: JobLimits { resources: tres_limits(job_tres), time: duration::parse(time) },
    }
}

fn named_qos(row: [&str; 9]) -> (String, Qos) {
    let [name, user_tres, running, queued, job_tres, time, node_tres, group_tres, account_tres] = row;
    // A booking is on one node, so a limit for each node is one for the whole job.
    let each_job = JobLimits { resources: lower_limits(job_tres, node_tres), time: duration::parse(time) };
    let each_user = total_limits(user_tres, running, queued);
    (name.into(), Qos { each_user, each_job, shared: lower_limits(group_tres, account_tres) })
}

/// Parses two lists of limits, and keeps the lower limit of each resource.
fn lower_limits(first: &str, second: &str) -> TresLimits {
    let mut limits = tres_limits(first);
    for (resource, max) in tres_limits(second) {
        limits.entry(resource).and_modify(|known| *known = max.min(*known)).or_insert(max);
    }
    limits
}

fn total_limits(tres: &str, running: &str, queued: &str) -> TotalLimits {
    TotalLimits { resources: tres_limits(tres), running: running.parse().ok(), queued: queued.parse().ok() }
}

/// Parses a list such as `cpu=8,gres/gpu=2`. A size, such as `mem=1G`, is left out.
fn tres_limits(text: &str) -> TresLimits {
    let items = text.split(',').filter_map(|item| item.split_once('='));
    items.filter_map(|(name, amount)| Some((name.into(), amount.parse().ok()?))).collect()
}
