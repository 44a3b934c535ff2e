//! Implements `rota doctor`, which checks this machine and says how to fix what is wrong.

mod homes;
mod machine;
pub mod probe;
mod proof;
mod site;
mod store;
pub mod swap;
mod tools;

use clap::Args;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::count;
use model::{ClusterStatus, Failure, Finding, Severity};
use protocol::Client;
use protocol::node::NodeStatus;

/// The arguments of `rota doctor`.
#[derive(Args)]
pub struct Doctor {
    /// Do not run test jobs
    #[arg(long)]
    no_jobs: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn run(self) -> Status {
        let findings = match protocol::node::status() {
            Ok(status) => self.check_node(&status),
            Err(_) => self.check_server(),
        };

        let problems = findings.iter().filter(|finding| finding.severity == Severity::Problem).count();
        if self.json {
            output::json(&Vec::from_iter(findings.iter().map(views::json::Finding::from)))
        } else {
            output::data(output::table(&Vec::from_iter(findings.iter().flat_map(rows))))
        }
        let has_run_a_job = findings
            .iter()
            .any(|finding| finding.subject == proof::SUBJECT && finding.severity == Severity::Ok);
        let summary = match problems {
            0 if self.no_jobs || has_run_a_job => "found no problems".into(),
            0 => "found no problems, but ran no test job, so the limits on jobs were not tested".into(),
            _ => format!("found {}", count(problems, "problem")),
        };
        output::message(PROGRAM_NAME, summary);
        Ok((problems > 0).into())
    }

    /// Checks a machine on which the daemon runs, or is meant to.
    fn check_server(&self) -> Vec<Finding> {
        let mut state = ::store::default_state().ok();
        // This stops at the first failure, so a daemon that doesn't answer is waited for only once.
        let mut query_daemon = || -> Result<_, Failure> {
            let mut client = Client::connect()?;
            let cluster = client.cluster()?;
            state =
                (cluster.daemon == protocol::socket::own_uid()).then(|| client.state_folder()).transpose()?;
            Ok((cluster, client.health()?, client.compare_homes()?))
        };
        let mut findings = Vec::new();
        let answers = query_daemon();
        match &answers {
            Ok((cluster, health_report, homes)) => {
                findings.extend(site::findings(cluster));
                findings.extend(health_report.findings.iter().chain(homes).cloned());
            }
            Err(failure) => findings.extend(machine::without_a_daemon(failure)),
        }
        if let Some(state) = &state {
            findings.extend(store::integrity(state).into_iter().chain(store::latest_backup(state)));
        }
        findings.extend(common_findings(answers.as_ref().ok().map(|(cluster, ..)| cluster)));
        if !self.no_jobs
            && let Ok((cluster, health_report, _)) = &answers
        {
            findings.extend(proof::in_the_queue(cluster, &health_report.devices));
        }
        findings
    }

    /// Checks a machine on which `rota node` runs. Most checks need no daemon, since the node may be cut off.
    fn check_node(&self, NodeStatus { name, server, problem, .. }: &NodeStatus) -> Vec<Finding> {
        let query_daemon = || {
            let mut client = Client::connect()?;
            Ok((client.cluster()?, client.compare_homes()?))
        };
        let answers: Result<_, Failure> = problem.clone().map_or_else(query_daemon, Err);
        let mut findings = Vec::new();
        match &answers {
            Ok((cluster, homes)) => {
                findings.push(Finding::ok(
                    "node",
                    format!(
                        "this machine is the node {name}, and is connected to the Rota daemon at {server}"
                    ),
                ));
                findings.extend(site::findings(cluster).into_iter().chain(homes.clone()));
            }
            Err(failure) => findings.push(Finding::problem(
                "node",
                format!("the node {name} is not connected to the server: {}", failure.message),
                "check the network, and check that the Rota daemon is running on the server; the node \
                 reconnects automatically",
            )),
        }
        let cluster = answers.as_ref().ok().map(|(cluster, _)| cluster);
        let health = protocol::node::health();
        match &health {
            Ok(health) => findings.extend(health.report.findings.clone()),
            Err(failure) => findings.push(Finding::problem(
                "node",
                &failure.message,
                "run `journalctl -u rota-node` to see the node's log",
            )),
        }
        findings.extend(common_findings(cluster));
        if !self.no_jobs
            && let Ok(health) = &health
        {
            findings.extend(proof::on_this_node(health));
        }
        findings
    }
}

/// Returns the checks that are the same on every machine.
fn common_findings(cluster: Option<&ClusterStatus>) -> Vec<Finding> {
    let findings = [machine::clock(), homes::finding()].into_iter().chain(machine::ways_to_root(cluster));
    findings.chain(tools::findings(cluster)).collect()
}

/// Returns the table's rows for one finding: the finding itself, and then its remedy.
fn rows(
    Finding { subject, severity, message: words, remedy }: &Finding,
) -> impl Iterator<Item = Vec<String>> {
    let severity = match severity {
        Severity::Ok => "ok",
        Severity::Note => "note",
        Severity::Problem => "PROBLEM",
    };
    let remedy = remedy
        .iter()
        .flat_map(|remedy| remedy.lines())
        .map(|remedy| vec![String::new(), String::new(), format!("-> {remedy}")]);
    [vec![severity.into(), subject.clone(), words.replace('\n', " ")]].into_iter().chain(remedy)
}
