//! The output of `sacctmgr show`. Accounts and limits are changed with `rota admin`.

use model::text::excerpt;
use model::{Account, Failure, Kind, LimitMetric, Span};

use crate::associations::{Association, Level, TRES, association_id, associations, limit};
use crate::report_layout::{ReportField, ReportLayout, blank, field};
use crate::{ListingContext, abbreviates, allows, text_or};
use slurm_compat::options::ParsedArgs;
use slurm_compat::values;

const ASSOCIATION_FORMAT: &str = "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,\
    GrpWall,GrpTRESMins,\
    MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins";
const LIMIT_FIELDS: &str =
    "Share,Priority,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS";
const QOS_FORMAT: &str = "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags,UsageThres,\
                          UsageFactor,GrpTRES,\
    GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxWall,\
    MaxTRESPU,MaxJobsPU,\
    MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES";
const CLUSTER_FORMAT: &str = "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,\
    MaxTRES,MaxSubmit,MaxWall,QOS,DefaultQOS";

/// Formats the row's limit as Slurm does, for the first of `levels` that has one.
fn format_limit(
    row: &Association,
    context: &ListingContext,
    levels: &[Level],
    measure: LimitMetric,
) -> String {
    let text = |max: u32| match measure {
        LimitMetric::Gpus => format!("gres/gpu={max}"),
        LimitMetric::GpuHours => format!("gres/gpu={}", u64::from(max) * 60),
        LimitMetric::Time => values::duration::format_padded(Span::seconds(max.into())),
        LimitMetric::Running | LimitMetric::Queued => max.to_string(),
    };
    text_or(levels.iter().find_map(|level| limit(row, context, *level, measure)).map(text), "")
}

/// Returns the output of `sacctmgr show`. `caller` is the name of the user who runs it.
pub fn render(scanned: &ParsedArgs, caller: &str, context: &ListingContext) -> Result<String, Failure> {
    let (entity, words) = match &scanned.operands[..] {
        [verb, entity, words @ ..] if abbreviates(verb, "show") || abbreviates(verb, "list") => {
            (entity.as_str(), words)
        }
        _ => {
            return Err(Failure::new(Kind::Unsupported, "only `sacctmgr show` is supported").hint(
                "to make changes, run `rota admin account`, `rota admin shares` or `rota admin limit`",
            ));
        }
    };
    let mut format = Vec::new();
    let mut users = Vec::new();
    let mut accounts = Vec::new();
    let mut names = Vec::new();
    let mut with_associations = scanned.has("associations");
    for word in words {
        match word.split_once('=') {
            Some((key, value)) if abbreviates(key, "format") => format.push(value),
            Some((key, value)) if abbreviates(key, "user") => users.extend(values::split_list(value)),
            Some((key, value)) if abbreviates(key, "account") => accounts.extend(values::split_list(value)),
            Some((key, value)) if abbreviates(key, "name") => names.extend(values::split_list(value)),
            Some((key, _)) if abbreviates(key, "cluster") => {}
            Some((key, _)) => {
                return Err(Failure::new(Kind::Input, format!("Unknown condition: {}", excerpt(key)))
                    .hint("choose from user, account, name, format"));
            }
            None if word.to_ascii_lowercase().starts_with("withass") => with_associations = true,
            None if ["where", "tree"].contains(&word.to_ascii_lowercase().as_str())
                || word.to_ascii_lowercase().starts_with("with") => {}
            None => names.extend(values::split_list(word)),
        }
    }
    if abbreviates(entity, "tres") {
        let format = if format.is_empty() { "Type,Name,ID".into() } else { format.join(",") };
        return Ok(ReportLayout::new(&format, TRES_FIELDS, scanned)?.table(&TRES, context));
    }
    let mut rows = associations(&context.cluster.site, &[caller]);
    rows.retain(|row| {
        allows(&accounts, &row.account) && allows(&users, row.user.as_deref().unwrap_or_default())
    });
    let default = if abbreviates(entity, "user") {
        rows.retain(|row| row.user.as_ref().is_some_and(|user| allows(&names, user)));
        rows.sort_by(|a, b| a.user.cmp(&b.user));
        rows.dedup_by(|a, b| !with_associations && a.user == b.user);
        if with_associations {
            format!("User,DefaultAccount,Admin,Cluster,Account,Partition,{LIMIT_FIELDS}")
        } else {
            "User,DefaultAccount,Admin".into()
        }
    } else if abbreviates(entity, "account") {
        rows.retain(|row| allows(&names, &row.account));
        rows.dedup_by(|a, b| !with_associations && a.account == b.account);
        if with_associations {
            format!("Account,Descr,Org,Cluster,ParentName,User,{LIMIT_FIELDS}")
        } else {
            "Account,Descr,Org".into()
        }
    } else if abbreviates(entity, "association") {
        ASSOCIATION_FORMAT.into()
    } else if abbreviates(entity, "qos") {
        let selected =
            context.cluster.site.policy.qos_names().into_iter().filter(|name| allows(&names, name));
        rows = selected.map(|name| Association { account: name.into(), user: None, is_qos: true }).collect();
        QOS_FORMAT.into()
    } else if abbreviates(entity, "cluster") {
        rows = Vec::from_iter(allows(&names, &context.cluster.site.name).then(Association::default));
        CLUSTER_FORMAT.into()
    } else {
        let hint = "choose from user, account, association, qos, cluster, event, tres";
        return Err(
            Failure::new(Kind::Unsupported, format!("there is no {} to show", excerpt(entity))).hint(hint)
        );
    };
    Ok(ReportLayout::new(&if format.is_empty() { default } else { format.join(",") }, FIELDS, scanned)?
        .table(&rows, context))
}

fn admin_level(row: &Association, context: &ListingContext) -> String {
    let is_administrator =
        row.user.as_ref().is_some_and(|user| context.cluster.administrators.contains(user));
    if is_administrator { "Administrator" } else { "None" }.into()
}

fn default_account(row: &Association, context: &ListingContext) -> String {
    text_or(
        row.user
            .as_ref()
            .map(|user| context.cluster.site.accounts_of(user).next().unwrap_or(Account::FALLBACK)),
        "",
    )
}

static TRES_FIELDS: &[ReportField<(&str, Option<&str>, u32)>] = &[
    field("Type", 8, |(kind, ..), _| kind.to_string()),
    field("Name", 15, |(_, name, _), _| text_or(*name, "")),
    field("ID", 6, |(.., id), _| id.to_string()),
];

static FIELDS: &[ReportField<Association>] = &[
    field("Account|Acct|Accounts", 10, |row, _| row.account.clone()),
    field("Admin|AdminLevel", 9, admin_level),
    field("Cluster|Clusters", 10, |_, context| context.cluster.site.name.clone()),
    field("ControlHost", 15, |_, context| context.cluster.site.node.host.clone()),
    field("Def Acct|DefaultAccount", 10, default_account),
    field("Descr|Description", 20, |row, _| row.account.clone()),
    field("Name", 10, |row, _| row.user.clone().unwrap_or(row.account.clone())),
    field("Org|Organization", 20, |row, _| row.account.clone()),
    field("QOS|QosLevel", 20, |_, context| context.cluster.site.policy.qos_names().join(",")),
    field("Share|Shares|FairShare", 9, |row, context| row.shares(&context.cluster.site).to_string()),
    field("UsageFactor", 11, |_, _| "1.000000".into()),
    field("User|Users", 10, |row, _| text_or(row.user.as_ref(), "")),
    blank("ControlPort", 12),
    blank("Coord Accounts|Coordinators", 20),
    blank("Def QOS|DefaultQOS", 9),
    blank("Def WCKey|DefaultWCKey", 10),
    blank("Flags", 20),
    blank("GraceTime", 10),
    blank("GrpCPUs", 8),
    field("GrpJobs", 7, |row, context| format_limit(row, context, &[Level::Account], LimitMetric::Running)),
    field("GrpSubmit|GrpSubmitJobs", 9, |row, context| {
        format_limit(row, context, &[Level::Account], LimitMetric::Queued)
    }),
    field("GrpTRES", 13, |row, context| {
        format_limit(row, context, &[Level::Account, Level::User], LimitMetric::Gpus)
    }),
    field("GrpTRESMins", 13, |row, context| {
        format_limit(row, context, &[Level::Account, Level::User, Level::Qos], LimitMetric::GpuHours)
    }),
    blank("GrpTRESRunMins", 13),
    blank("GrpWall", 11),
    field("ID", 7, |row, _| association_id(&row.account, row.user.as_deref()).to_string()),
    blank("MaxCPUMins", 11),
    blank("MaxCPUs", 8),
    field("MaxJobs", 7, |row, context| format_limit(row, context, &[Level::User], LimitMetric::Running)),
    blank("MaxJobsPA|MaxJobsPerAccount", 9),
    field("MaxJobsPU|MaxJobsPerUser", 9, |row, context| {
        format_limit(row, context, &[Level::Qos], LimitMetric::Running)
    }),
    blank("MaxNodes", 8),
    field("MaxSubmit|MaxSubmitJobs", 9, |row, context| {
        format_limit(row, context, &[Level::User], LimitMetric::Queued)
    }),
    blank("MaxSubmitPA|MaxSubmitJobsPerAccount", 11),
    field("MaxSubmitPU|MaxSubmitJobsPerUser", 11, |row, context| {
        format_limit(row, context, &[Level::Qos], LimitMetric::Queued)
    }),
    blank("MaxTRES|MaxTRESPerJob", 13),
    blank("MaxTRESMins", 13),
    blank("MaxTRESPA|MaxTRESPerAccount", 13),
    blank("MaxTRESPerNode", 14),
    field("MaxTRESPU|MaxTRESPerUser", 13, |row, context| {
        format_limit(row, context, &[Level::Qos], LimitMetric::Gpus)
    }),
    field("MaxWall|MaxWallDurationPerJob", 11, |row, context| {
        format_limit(row, context, &[Level::Account, Level::User, Level::Qos], LimitMetric::Time)
    }),
    blank("MinTRES", 13),
    blank("Partition|Partitions", 10),
    blank("Par Name|ParentName", 10),
    blank("Preempt", 10),
    blank("PreemptExemptTime", 19),
    blank("PreemptMode", 11),
    blank("Priority", 10),
    blank("RPC", 5),
    blank("UsageThres", 10),
];
