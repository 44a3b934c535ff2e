//! Implements the commands of `rota admin` for accounts, shares and limits, and shows the log of who changed
//! them.

use clap::{Args, Subcommand};
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output, resources};
use model::text::printable;
use model::{
    AuditRecord, Failure, Kind, Limit, LimitMetric, LimitScope, PolicyOverride, Span, Time, WallClock,
};
use protocol::Request;

/// The commands of `rota admin` that show or change the policy.
#[derive(Subcommand)]
pub enum Policy {
    /// Show the current accounts, fair-share weights and limits
    #[command(name = "policy")]
    Show {
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// Create an account (a group of users), or change its members or its fair-share weight
    Account {
        /// The name of the account (a group that is charged for jobs)
        name: String,
        /// Add these users to the account
        #[arg(long, value_delimiter = ',', value_name = "USERS")]
        add: Vec<String>,
        /// Remove these users from the account (the group that is charged for jobs)
        #[arg(long, value_delimiter = ',', value_name = "USERS")]
        remove: Vec<String>,
        /// The account's fair-share weight, relative to other accounts. A higher weight gives a higher
        /// priority in the queue [default: 1]
        #[arg(long, value_name = "N")]
        shares: Option<u32>,
        /// Delete the account. Its jobs and its history are kept
        #[arg(long, conflicts_with_all = ["add", "remove", "shares"])]
        delete: bool,
        #[command(flatten)]
        why: ReasonFlag,
    },
    /// Set the fair-share weight of a user or an account, permanently or temporarily
    Shares {
        /// A user name, or @ and the name of an account (a group that is charged for jobs), such as @vision
        name: String,
        /// The fair-share weight (the number of shares). A higher weight gives a higher priority in the queue
        shares: u32,
        #[command(flatten)]
        end: EndFlags,
        #[command(flatten)]
        why: ReasonFlag,
    },
    /// Set limits, or make a temporary exception with --until or --for
    #[command(alias = "exception")]
    Limit(SetLimits),
    /// Send an announcement to everyone by email and webhook, and show it at login, in the portal and in
    /// `rota status`
    Announce {
        /// The text of the announcement
        text: String,
        /// Show the announcement until this time. A day without a time means the end of that day [default:
        /// +7d]
        #[arg(long, value_name = "TIME")]
        until: Option<String>,
    },
    /// Undo a policy change, such as a limit or a fair-share weight
    Undo {
        /// The number of the change in `rota admin log`
        number: u32,
        #[command(flatten)]
        why: ReasonFlag,
    },
    /// Show what administrators did, and why
    Log {
        /// How many of the latest entries to show. Older entries are added if their changes are still in
        /// effect
        #[arg(long, short = 'n', value_name = "N", default_value_t = 50)]
        latest: u32,
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
}

/// The flag that gives the reason for a change.
#[derive(Args)]
pub struct ReasonFlag {
    /// The reason, which is saved in `rota admin log`
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
}

/// The flags that make a change end by itself.
#[derive(Args)]
pub struct EndFlags {
    /// End the change at this time. A day without a time means the end of that day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// End the change after this long, such as 5d
    #[arg(long = "for", value_name = "LENGTH", conflicts_with = "until")]
    length: Option<String>,
}

impl EndFlags {
    fn time(&self, wall: &WallClock) -> Result<Option<Time>, Failure> {
        let now = wall.now.floor(Span::SECOND);
        let until = self.until.as_ref().map(|text| timespec::parse_end(text, now, wall));
        until.or(self.length.as_ref().map(|length| timespec::later_by(now, length, wall))).transpose()
    }
}

/// The value of a limit: a count or a number of seconds, or `None` for unlimited.
#[derive(Clone, Copy)]
pub struct LimitValue(Option<u32>);

/// Parses a whole number, or `unlimited`.
fn parse_limit(text: &str) -> Result<LimitValue, Failure> {
    match text {
        "unlimited" | "none" => Ok(LimitValue(None)),
        _ => text
            .parse()
            .map(|count| LimitValue(Some(count)))
            .map_err(|_| Failure::new(Kind::Input, "a limit must be a whole number, or the word unlimited")),
    }
}

/// Parses a length of time into seconds, or `unlimited`.
fn parse_time_limit(text: &str) -> Result<LimitValue, Failure> {
    if let Ok(LimitValue(None)) = parse_limit(text) {
        return Ok(LimitValue(None));
    }
    let length = resources::time(text)?.min(Span::LONGEST_JOB);
    Ok(LimitValue(Some(length.whole_seconds() as u32)))
}

/// The arguments of `rota admin limit`.
#[derive(Args)]
pub struct SetLimits {
    /// A name is only refused, with a hint at what to do instead.
    #[arg(hide = true)]
    name: Option<String>,
    /// Limit this user [default: each user]
    #[arg(long, short = 'u', group = "whom")]
    user: Option<String>,
    /// Limit all jobs of this account (a group that is charged for jobs) together
    #[arg(long, short = 'A', group = "whom")]
    account: Option<String>,
    /// Apply the limits to each user, counting only the jobs in this partition (queue)
    #[arg(long, short = 'p', group = "whom")]
    partition: Option<String>,
    /// Apply the limits to each user, counting only the jobs that were submitted with this QOS (quality of
    /// service). The QOS is created if it does not exist
    #[arg(long, short = 'q', group = "whom")]
    qos: Option<String>,
    /// Allow at most this many GPUs at the same time. Every limit also accepts `unlimited`
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    gpus: Option<LimitValue>,
    /// The maximum number of jobs that run at the same time
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    running: Option<LimitValue>,
    /// The maximum total of waiting jobs plus running jobs
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    queued: Option<LimitValue>,
    /// The maximum number of GPU hours in each budget period. The period is a month, unless the configuration
    /// sets another period
    #[arg(long, value_name = "N", value_parser = parse_limit)]
    gpu_hours: Option<LimitValue>,
    /// The longest time limit that a job may have
    #[arg(long, value_name = "LENGTH", value_parser = parse_time_limit)]
    time: Option<LimitValue>,
    /// The start date of an account's budget, such as for a research grant. With this option, --gpu-hours is
    /// the total for the whole time from this date to the end date (--until)
    #[arg(long, value_name = "DATE", requires_all = ["account", "gpu_hours"])]
    #[arg(conflicts_with_all = ["gpus", "running", "queued", "time", "length"])]
    from: Option<String>,
    #[command(flatten)]
    end: EndFlags,
    #[command(flatten)]
    why: ReasonFlag,
}

impl Policy {
    pub fn run(self) -> Status {
        let context = &mut CliContext::open_outline()?;
        let (overrides, why) = match self {
            Self::Show { json } => return show(context, json),
            Self::Log { latest, json } => return log(context, latest, json),
            Self::Undo { number, why } => {
                let unchanged = format!(
                    "nothing was changed: entry {number} of the log is not a policy change that still \
                     applies; to cancel maintenance or a booking, run `rota bookings release ID`"
                );
                send(context, Request::UndoOverride(number, why.reason), &unchanged)?;
                return Ok(0);
            }
            Self::Announce { text, until } => (
                vec![views::policy::announcement(
                    text,
                    until.as_deref(),
                    &context.cluster.site,
                    &context.wall,
                )?],
                ReasonFlag { reason: String::new() },
            ),
            Self::Limit(limits) => (limits.overrides(context)?, limits.why),
            Self::Shares { name, shares, end, why } => match end.time(&context.wall)? {
                Some(until) => (vec![PolicyOverride::SharesUntil(name, shares, until)], why),
                None => (vec![PolicyOverride::shares(&name, shares)], why),
            },
            Self::Account { name, add, remove, shares, delete, why } => {
                // Check all names first, so that a typing error in one of them changes nothing.
                cli_core::users::uids(&add)?;
                let is_new = !context.cluster.site.account_names().contains(&name.as_str());
                let only_names_it = add.is_empty() && remove.is_empty() && !delete;
                let creation = (only_names_it && (is_new || shares.is_none()))
                    .then(|| PolicyOverride::CreateAccount(name.clone()));
                let joins = add.into_iter().map(|user| PolicyOverride::Join { account: name.clone(), user });
                let leaves =
                    remove.into_iter().map(|user| PolicyOverride::Leave { account: name.clone(), user });
                let rest = [
                    shares.map(|shares| PolicyOverride::AccountShares(name.clone(), shares)),
                    delete.then(|| PolicyOverride::DeleteAccount(name.clone())),
                ];
                (
                    creation
                        .into_iter()
                        .chain(joins)
                        .chain(leaves)
                        .chain(rest.into_iter().flatten())
                        .collect(),
                    why,
                )
            }
        };
        for policy_override in overrides {
            let described = match &policy_override {
                PolicyOverride::Limit(limit)
                    if context.cluster.site.node.queue == model::NodeQueue::Embedded =>
                {
                    limit.clone().counted_each(context.cluster.site.policy.hours_per).to_string()
                }
                other => other.to_string(),
            };
            let unchanged =
                format!("nothing was changed, because this was already done: {}", printable(&described));
            let has_changed = send(
                context,
                Request::OverridePolicy(policy_override.clone(), why.reason.clone()),
                &unchanged,
            )?;
            if has_changed
                && let PolicyOverride::Limit(Limit { metric: LimitMetric::Gpus, .. }) = policy_override
                && context.cluster.site.node.queue == model::NodeQueue::Embedded
            {
                let message = "this limit is for jobs; `rota bookings rules` shows the limit for bookings";
                output::message(PROGRAM_NAME, message);
            }
        }
        Ok(0)
    }
}

/// Sends a change to the daemon, and reports the entries that it made in the log. If it made none, the
/// report is `unchanged`. Returns whether anything changed.
fn send(context: &mut CliContext, request: Request, unchanged: &str) -> Result<bool, Failure> {
    let entries = context.client.audit_entries(request)?;
    if entries.is_empty() {
        output::message(PROGRAM_NAME, unchanged);
    }
    for entry in &entries {
        let undo = entry
            .policy_override
            .as_ref()
            .map(|_| format!(" (to undo this, run: rota admin undo {})", entry.id));
        output::message(PROGRAM_NAME, format_args!("{}{}", entry.action, undo.unwrap_or_default()));
    }
    Ok(!entries.is_empty())
}

impl SetLimits {
    /// Returns one change of the policy for each limit that was typed.
    fn overrides(&self, CliContext { wall, .. }: &CliContext) -> Result<Vec<PolicyOverride>, Failure> {
        if let Some(name) = self.name.as_deref().map(model::text::excerpt) {
            return Err(Failure::new(
                Kind::Input,
                format!("cannot tell whether {name} is a user or an account"),
            )
            .hint(format!("write --user {name} or --account {name}")));
        }
        let subjects = [
            self.user.clone().map(LimitScope::User),
            self.account.clone().map(LimitScope::Account),
            self.partition.clone().map(LimitScope::Partition),
            self.qos.as_ref().map(|name| LimitScope::Qos(name.to_lowercase())),
        ];
        let subject = subjects.into_iter().flatten().next().unwrap_or(LimitScope::Everyone);
        let until = self.end.time(wall)?;
        let given = [
            (LimitMetric::Gpus, self.gpus),
            (LimitMetric::Running, self.running),
            (LimitMetric::Queued, self.queued),
            (LimitMetric::GpuHours, self.gpu_hours),
            (LimitMetric::Time, self.time),
        ];
        let mut overrides = Vec::new();
        for (measure, value) in given {
            if let Some(LimitValue(max)) = value {
                let limit = Limit::new(subject.clone(), measure, max);
                overrides.push(PolicyOverride::Limit(views::policy::with_times(
                    limit,
                    self.from.as_deref(),
                    until,
                    wall,
                )?));
            }
        }
        if overrides.is_empty() {
            return Err(Failure::new(Kind::Input, "no limit was given, so there is nothing to change").hint(
                "add --gpus, --running, --queued, --gpu-hours or --time\n\
                 run `rota admin policy` to see the current limits",
            ));
        }
        Ok(overrides)
    }
}

fn show(CliContext { cluster, wall, .. }: &CliContext, json: bool) -> Status {
    let site = &cluster.site;
    if json {
        output::json(&views::json::Policy::new(site, wall.now));
        return Ok(0);
    }
    let lines = views::policy::sentences(site, wall);
    for line in lines.iter() {
        output::line(printable(line));
    }
    Ok(0)
}

fn log(CliContext { client, wall, .. }: &mut CliContext, latest: u32, json: bool) -> Status {
    let entries = client.audit_entries(Request::AuditLog(latest))?;
    let in_effect = |entry: &AuditRecord| match entry.is_in_force(wall.now) {
        true => "yes",
        false if entry.was_made_in_slurm() => "unknown",
        false => "-",
    };
    let record = |entry| views::json::AuditEntry::new(entry, wall.now);
    let row = |entry: &AuditRecord| {
        vec![
            entry.id.to_string(),
            wall.format_time(entry.at),
            entry.by.clone(),
            in_effect(entry).into(),
            entry.action.clone(),
            entry.reason.clone(),
        ]
    };
    match json {
        true => output::json(&entries.iter().map(record).collect::<Vec<_>>()),
        false if entries.is_empty() => output::message(PROGRAM_NAME, "the log is empty"),
        false => output::data(output::table_with_heading(
            ["NUMBER", "WHEN", "WHO", "IN EFFECT", "WHAT", "REASON"],
            entries.iter().map(row),
        )),
    }
    Ok(0)
}
