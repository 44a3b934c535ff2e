//! The `sacctmgr` commands that change Slurm's accounts, shares and limits.

use model::text::count;
use model::{Failure, Kind, Limit, LimitMetric, LimitScope, PolicyOverride, ResolvedResources};

use crate::associations::{Accounts, Association, GPUS, ROOT_ACCOUNT};
use crate::partitions::PartitionAccess;

/// The arguments of one call of `sacctmgr`.
pub type Command = Vec<String>;

/// Returns whether `sacctmgr` failed only because things were already as it was told to make them.
pub fn changed_nothing(failure: &Failure) -> bool {
    ["Nothing modified", "Nothing new added", "Nothing added", "Already existing", "Data has not changed"]
        .iter()
        .any(|words| failure.message.contains(words))
}

/// Returns the name of the QOS that holds a partition's limits, in a Slurm that Rota has set up.
pub fn partition_qos(partition: &str) -> String {
    format!("partition-{}", partition.to_lowercase())
}

/// Works out commands for one cluster, from what its database holds now.
pub struct Changes<'a> {
    pub cluster: &'a str,
    pub accounts: &'a Accounts,
    pub partitions: &'a [PartitionAccess],
}

impl Changes<'_> {
    /// Returns the commands that make the change. Fails if Slurm has no way to keep it.
    pub fn commands(&self, change: &PolicyOverride) -> Result<Vec<Command>, Failure> {
        let commands = match change {
            PolicyOverride::Limit(limit) if limit.dates().is_some() => {
                return Err(unsupported("Slurm does not support a budget between two dates")
                    .hint("leave out --from and --until"));
            }
            PolicyOverride::SharesUntil(..) => {
                return Err(unsupported("Slurm does not support shares with an end date")
                    .hint("leave out --until, and change the shares back yourself later"));
            }
            PolicyOverride::Limit(limit) => return self.set_limit(limit),
            PolicyOverride::UserShares(user, shares) => {
                vec![self.modify_user(user, format!("FairShare={shares}"))?]
            }
            PolicyOverride::AccountShares(account, shares) => {
                vec![self.modify("account", account, format!("FairShare={shares}"))]
            }
            PolicyOverride::CreateAccount(account) => self.join(account, &[]),
            PolicyOverride::Join { account, user } => self.join(account, &[user]),
            PolicyOverride::Leave { account, user } => self.leave(account, user),
            PolicyOverride::DeleteAccount(account) => {
                let members = self.accounts.associations.iter().filter(|member| member.account == *account);
                let users = members.filter(|member| !member.user.is_empty());
                let mut commands =
                    Vec::from_iter(users.flat_map(|member| self.move_default(account, &member.user)));
                commands.push(self.in_cluster(&["remove", "account", &format!("Name={account}")]));
                commands
            }
            PolicyOverride::Announce(..) => Vec::new(),
        };
        Ok(commands)
    }

    /// Returns the commands that put the users in the account, and first create it if it is missing.
    pub fn join(&self, account: &str, users: &[&String]) -> Vec<Command> {
        let mut commands = Vec::new();
        if self.accounts.account(&account.to_lowercase()).is_none() {
            commands.push(self.in_cluster(&["add", "account", &format!("Name={account}")]));
        }
        if !users.is_empty() {
            let names = format!("Name={}", model::text::join(users, ","));
            commands.push(self.in_cluster(&["add", "user", &names, &format!("Account={account}")]));
        }
        commands
    }

    fn leave(&self, account: &str, user: &str) -> Vec<Command> {
        let remove =
            self.in_cluster(&["remove", "user", &format!("Name={user}"), &format!("Account={account}")]);
        self.move_default(account, user).into_iter().chain([remove]).collect()
    }

    /// Returns the command that gives the user another default account, if theirs is the one that they leave.
    fn move_default(&self, account: &str, user: &str) -> Option<Command> {
        self.accounts.defaults.get(&user.to_lowercase()).filter(|default| *default == account)?;
        let other = self.accounts.of_user(user).find(|association| association.account != account)?;
        Some(self.modify("user", user, format!("DefaultAccount={}", other.account)))
    }

    /// Returns the command that sets how many jobs can be submitted with one of a user's associations.
    pub fn set_max_submitted(&self, association: &Association, max: Option<u32>) -> Command {
        let Association { account, user, partition, .. } = association;
        let mut command = self.in_cluster(&["modify", "user", "where", &format!("Name={user}")]);
        command.push(format!("Account={account}"));
        command.extend((!partition.is_empty()).then(|| format!("Partition={partition}")));
        command.extend(["set".into(), format!("GrpSubmitJobs={}", amount(max.map(u64::from)))]);
        command
    }

    fn set_limit(&self, limit: &Limit) -> Result<Vec<Command>, Failure> {
        use LimitMetric::{GpuHours, Gpus, Queued, Running, Time};

        if limit.until.is_some() {
            return Err(unsupported("Slurm does not support limits with an end date")
                .hint("set the limit without an end date, and change it back yourself later"));
        }
        let max = limit.max.map(u64::from);
        let value = match limit.metric {
            Gpus => format!("{GPUS}={}", amount(max)),
            GpuHours => format!("{GPUS}={}", amount(max.map(|hours| hours * 60))),
            Time => amount(max.map(|seconds| seconds.div_ceil(60))),
            Running | Queued => amount(max),
        };
        let setting = |key: &str| format!("{key}={value}");
        let on_association = setting(match (limit.metric, &limit.scope) {
            (Gpus, _) => "GrpTRES",
            (GpuHours, _) => "GrpTRESMins",
            (Running, LimitScope::Account(_)) => "GrpJobs",
            (Queued, LimitScope::Account(_)) => "GrpSubmitJobs",
            (Running, _) => "MaxJobs",
            (Queued, _) => "MaxSubmitJobs",
            (Time, _) => "MaxWall",
        });
        let on_qos = |name: &str| {
            let key = match limit.metric {
                Gpus => "MaxTRESPerUser",
                Running => "MaxJobsPerUser",
                Queued => "MaxSubmitJobsPerUser",
                Time => "MaxWall",
                GpuHours => {
                    return Err(unsupported("Slurm limits GPU hours only for one user or one account")
                        .hint("set the limit separately for each user or account"));
                }
            };
            Ok(words(&["modify", "qos", "where", &format!("Name={name}"), "set", &setting(key)]))
        };
        let command = match (&limit.scope, limit.metric) {
            // Each user inherits these from the root account, and can be given others.
            (LimitScope::Everyone, Running | Queued | Time) => {
                self.modify("account", ROOT_ACCOUNT, on_association)
            }
            (LimitScope::Everyone, Gpus | GpuHours) => on_qos(ResolvedResources::DEFAULT_QOS)?,
            (LimitScope::User(user), _) => {
                self.check_not_overridden(limit)?;
                self.modify_user(user, on_association)?
            }
            (LimitScope::Account(account), _) => self.modify("account", account, on_association),
            (LimitScope::Partition(name), _) => {
                let partition = self.partitions.iter().find(|partition| partition.name == *name);
                on_qos(partition.and_then(|partition| partition.own_qos.as_ref()).ok_or_else(|| {
                    unsupported(&format!(
                        "partition {name} has no QOS of its own, which Slurm needs for a limit"
                    ))
                    .hint("give the partition a QOS with QOS= in slurm.conf")
                })?)?
            }
            (LimitScope::Qos(name), _) if self.accounts.qos.contains_key(name) => on_qos(name)?,
            (LimitScope::Qos(name), _) => {
                let mut create = words(&["add", "qos", &format!("Name={name}")]);
                // Anyone may choose the new QOS, which must not be a way round the limit for everyone.
                create.extend(self.everyones_gpus().map(|max| format!("MaxTRESPerUser={GPUS}={max}")));
                let offer = self.modify("account", ROOT_ACCOUNT, format!("QOS+={name}"));
                return Ok(vec![create, on_qos(name)?, offer]);
            }
        };
        Ok(vec![command])
    }

    /// Returns the most GPUs that the default QOS allows each user.
    fn everyones_gpus(&self) -> Option<u64> {
        self.accounts.qos.get(ResolvedResources::DEFAULT_QOS)?.each_user.resources.get(GPUS).copied()
    }

    /// Refuses a limit for one user that the limit for everyone would make void. Slurm applies both limits on
    /// GPUs, and a user without a limit of their own inherits the others.
    fn check_not_overridden(&self, limit: &Limit) -> Result<(), Failure> {
        let root = self.accounts.account(ROOT_ACCOUNT);
        let inherited = match limit.metric {
            LimitMetric::Gpus => {
                let Some(max) =
                    self.everyones_gpus().filter(|max| limit.max.is_none_or(|own| u64::from(own) > *max))
                else {
                    return Ok(());
                };
                let message = format!(
                    "cannot set this limit, because Slurm allows each user at most {}, and would ignore a \
                     higher limit for one user",
                    count(max, "GPU")
                );
                return Err(unsupported(&message).hint("give this user a QOS of their own with sacctmgr"));
            }
            LimitMetric::Running => root.is_some_and(|root| root.each_user.running.is_some()),
            LimitMetric::Queued => root.is_some_and(|root| root.each_user.queued.is_some()),
            LimitMetric::Time => root.is_some_and(|root| root.each_job.time.is_some()),
            LimitMetric::GpuHours => false,
        };
        if inherited && limit.max.is_none() {
            return Err(unsupported(
                "in Slurm, a user without a limit gets the limit that is set for everyone, so this limit was \
                 not removed",
            )
            .hint("set a high limit instead"));
        }
        Ok(())
    }

    fn modify_user(&self, user: &str, setting: String) -> Result<Command, Failure> {
        if self.accounts.of_user(user).next().is_none() {
            return Err(Failure::new(Kind::Input, format!("{user} is not in any Slurm account"))
                .hint(format!("first run `rota admin account ACCOUNT --add {user}`")));
        }
        Ok(self.modify("user", user, setting))
    }

    fn modify(&self, entity: &str, name: &str, setting: String) -> Command {
        let mut command = self.in_cluster(&["modify", entity, "where", &format!("Name={name}")]);
        command.extend(["set".into(), setting]);
        command
    }

    fn in_cluster(&self, command: &[&str]) -> Command {
        let mut command = words(command);
        command.push(format!("Cluster={}", self.cluster));
        command
    }
}

fn words(words: &[&str]) -> Command {
    words.iter().map(|word| word.to_string()).collect()
}

/// Formats a limit's amount. Slurm takes -1 for no limit.
fn amount(max: Option<u64>) -> String {
    max.map_or("-1".into(), |max| max.to_string())
}

fn unsupported(message: &str) -> Failure {
    Failure::new(Kind::Unsupported, message)
}
