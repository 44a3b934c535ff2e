//! Defines the flags that several subcommands of `rota people` share.

use clap::{Args, ValueEnum};
use model::{Affiliation, Failure, WallClock};
use protocol::people::AccessTerms;
use views::people::{parse_end, parse_list};

/// The flags of every subcommand that changes something.
#[derive(Args, Clone, Copy, Default)]
pub struct ChangeFlags {
    /// Show what would be done, without changing anything
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// The arguments that name the people whom a decision is about.
#[derive(Args)]
pub struct Targets {
    /// The people, each given by user name or email address
    #[arg(required = true)]
    pub who: Vec<String>,
    #[command(flatten)]
    pub flags: ChangeFlags,
}

/// A role, as it is typed.
#[derive(Clone, Copy, ValueEnum)]
pub enum RoleName {
    Manager,
    Administrator,
}

/// The flags that give the terms of someone's access.
#[derive(Args)]
pub struct TermFlags {
    /// The kind of person: employee, student or guest
    #[arg(long = "as", value_name = "KIND")]
    affiliation: Option<Affiliation>,
    /// The account (group) to charge for the person's jobs
    #[arg(long, short = 'A')]
    account: Option<String>,
    /// The person's sponsor (their supervisor, or the person who invited them), by user name or email address
    #[arg(long, alias = "supervisor", value_name = "WHO")]
    sponsor: Option<String>,
    /// When the access ends, such as 2027-06-30, +90d or never [default: this lab's usual length for this
    /// kind of person]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The machines that the person may use, such as "node1,node2". Write "all" for every machine
    #[arg(long, value_name = "NAMES")]
    machines: Option<String>,
    /// The partitions (queues) that the person may use, separated by commas. Write "all" for every partition
    #[arg(long, value_name = "NAMES")]
    partitions: Option<String>,
}

impl TermFlags {
    pub fn read(self, wall: &WallClock) -> Result<AccessTerms, Failure> {
        Ok(AccessTerms {
            until: self.until.map(|until| parse_end(&until, wall)).transpose()?,
            machines: self.machines.as_deref().map(parse_list),
            partitions: self.partitions.as_deref().map(parse_list),
            affiliation: self.affiliation,
            account: self.account,
            sponsor: self.sponsor,
        })
    }
}
