//! Explaining Slurm's reasons for a job's wait in plain words.

use model::text::{excerpt, printable};
use model::{Reason, Time};

pub(crate) fn explain(text: &str, expected_start: Option<Time>) -> Reason {
    let word = text.split([',', ' ']).next().unwrap_or_default();
    let meaning = match word {
        "Dependency" => return Reason::Dependency,
        "DependencyNeverSatisfied" => return Reason::DependencyNever,
        "BeginTime" if let Some(at) = expected_start => return Reason::Begin(at),
        "Priority" => return Reason::Priority(None),
        "" | "None" => "Slurm has not considered it yet".into(),
        "BeginTime" => "it is set to start later".into(),
        "Resources" => "it is next, and starts when enough resources are free".into(),
        "Licenses" => "the GPUs or licences that it could use are in use or booked".into(),
        "Reservation" => "its reservation has not started yet, or is full".into(),
        "JobArrayTaskLimit" => "its array is already running the maximum number of tasks".into(),
        "ReqNodeNotAvail" if text.contains("maintenance") => {
            "it would overlap a reservation or planned maintenance".into()
        }
        "ReqNodeNotAvail" | "Nodes" | "NodeDown" => {
            "the nodes that it needs are reserved, drained or down".into()
        }
        "PartitionDown" | "PartitionInactive" => "its partition is closed".into(),
        "PartitionTimeLimit" => "it asks for more time than its partition allows".into(),
        "PartitionNodeLimit" | "PartitionConfig" => {
            "its partition doesn't have the resources that it needs".into()
        }
        "BadConstraints" => "no node has the features that it needs".into(),
        "InvalidAccount" | "AccountNotAllowed" => "its account is not allowed to run jobs here".into(),
        "InvalidQOS" | "QOSNotAllowed" => "its QOS is not allowed here".into(),
        "Prolog" | "Cleaning" => "its nodes are being prepared".into(),
        _ => explain_limit(word).unwrap_or_else(|| format!("Slurm says: {}", printable(&excerpt(text)))),
    };
    Reason::Slurm(if word.is_empty() { "None" } else { word }.into(), meaning)
}

/// Explains a reason that names a limit. There are over a hundred of those, such as `QOSMaxGRESPerUser` and
/// `AssocGrpCPUMinutesLimit`.
fn explain_limit(word: &str) -> Option<String> {
    let whose = match word {
        _ if word.starts_with("Assoc") => "its owner or its account",
        _ if word.starts_with("QOS") || word.starts_with("Max") => "its QOS",
        _ => return None,
    };
    let measures = [
        ("Minutes", "time used"),
        ("Mins", "time used"),
        ("Wall", "time"),
        ("GRES", "GPUs"),
        ("Cpu", "CPUs"),
        ("CPU", "CPUs"),
        ("Mem", "memory"),
        ("Node", "nodes"),
        ("Job", "jobs"),
    ];
    let what =
        measures.into_iter().find(|(part, _)| word.contains(part)).map_or("resources", |(_, what)| what);
    let how = match word {
        _ if word.starts_with("QOSMin") => "asks for less than the minimum",
        _ if word.contains("PerJob") || word.contains("PerNode") => "asks for more than the limit",
        _ => "would exceed the limit",
    };
    Some(format!("it {how} on {what} for {whose} ({word})"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_limit_is_put_into_words_and_an_unknown_reason_is_quoted() {
        let explained = |text| super::explain(text, None).to_string();
        assert_eq!(
            explained("QOSMaxGRESPerUser"),
            "it would exceed the limit on GPUs for its QOS (QOSMaxGRESPerUser)"
        );
        assert_eq!(
            explained("ReqNodeNotAvail, Reserved for maintenance"),
            "it would overlap a reservation or planned maintenance"
        );
        assert_eq!(
            explained("AssocGrpGRES"),
            "it would exceed the limit on GPUs for its owner or its account (AssocGrpGRES)"
        );
        assert_eq!(explained("BurstBufferStageIn"), "Slurm says: BurstBufferStageIn");
    }
}
