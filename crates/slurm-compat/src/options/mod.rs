//! The options of every Slurm and Torque command. One set of tables drives parsing, help and the manual.

mod examples;
pub mod help;
mod job_table;
mod query_table;
mod scan;
mod torque_table;
mod typos;

use std::ops::Range;

pub use scan::{GivenOption, ParsedArgs, Source, parse_args};

/// A Slurm or Torque command that Rota imitates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Sbatch,
    Srun,
    Salloc,
    Scancel,
    Squeue,
    Sinfo,
    Sacct,
    Sstat,
    Sshare,
    Sprio,
    Scontrol,
    Sacctmgr,
    Sreport,
    Sattach,
    Qsub,
    Qstat,
    Qdel,
    Pbsnodes,
    Pbsmon,
    Seff,
    /// This is not a program. It stands for `#ROTA` lines, which take sbatch's options and a few of Rota's
    /// own.
    Rota,
}

/// What the help says about one program.
struct Program {
    command: Command,
    name: &'static str,
    operands: &'static str,
    purpose: &'static str,
}

/// Every program, in the order of [`Command`].
const PROGRAMS: [Program; 20] = [
    Program {
        command: Command::Sbatch,
        name: "sbatch",
        operands: "[SCRIPT [ARGUMENT...]]",
        purpose: "Submit a batch script, from a file or from standard input.",
    },
    Program {
        command: Command::Srun,
        name: "srun",
        operands: "COMMAND [ARGUMENT...]",
        purpose: "Run a command as a step of the current job, or in a new job.",
    },
    Program {
        command: Command::Salloc,
        name: "salloc",
        operands: "[COMMAND [ARGUMENT...]]",
        purpose: "Allocate resources, and run a shell or a command that uses them.",
    },
    Program {
        command: Command::Scancel,
        name: "scancel",
        operands: "[JOB[_TASK][.STEP]...]",
        purpose: "Cancel or signal jobs and steps.",
    },
    Program {
        command: Command::Squeue,
        name: "squeue",
        operands: "",
        purpose: "List waiting and running jobs.",
    },
    Program {
        command: Command::Sinfo,
        name: "sinfo",
        operands: "",
        purpose: "List the partitions and the node.",
    },
    Program {
        command: Command::Sacct,
        name: "sacct",
        operands: "",
        purpose: "List past and present jobs and their steps.",
    },
    Program {
        command: Command::Sstat,
        name: "sstat",
        operands: "[JOB[.STEP]...]",
        purpose: "Show what running steps have used.",
    },
    Program {
        command: Command::Sshare,
        name: "sshare",
        operands: "",
        purpose: "Show fair shares, and the recent usage that affects priority.",
    },
    Program {
        command: Command::Sprio,
        name: "sprio",
        operands: "",
        purpose: "Show the priorities of waiting jobs.",
    },
    Program {
        command: Command::Scontrol,
        name: "scontrol",
        operands: "VERB [WORD...]",
        purpose: "Show and change jobs and the node.",
    },
    Program {
        command: Command::Sacctmgr,
        name: "sacctmgr",
        operands: "show ENTITY [NAME...] [where KEY=VALUE...] [format=FIELDS]",
        purpose: "Show accounts, users and the node's events.",
    },
    Program {
        command: Command::Sreport,
        name: "sreport",
        operands: "cluster|user REPORT [KEY=VALUE...]",
        purpose: "Report usage: cluster Utilization, AccountUtilizationByUser or UserUtilizationByAccount, \
            or user TopUsage. The keys are start, end, users, accounts, format and topcount.",
    },
    Program {
        command: Command::Sattach,
        name: "sattach",
        operands: "JOB.STEP",
        purpose: "Follow the output of a running step, and send input to the step.",
    },
    Program {
        command: Command::Qsub,
        name: "qsub",
        operands: "[SCRIPT [ARGUMENT...]]",
        purpose: "Submit a script or open a shell, with Torque's options.",
    },
    Program {
        command: Command::Qstat,
        name: "qstat",
        operands: "[JOB...]",
        purpose: "List jobs or queues as Torque does.",
    },
    Program {
        command: Command::Qdel,
        name: "qdel",
        operands: "JOB...",
        purpose: "Cancel jobs. `qdel all` cancels all your jobs.",
    },
    Program {
        command: Command::Pbsnodes,
        name: "pbsnodes",
        operands: "[NODE]",
        purpose: "Show the node as Torque does.",
    },
    Program {
        command: Command::Pbsmon,
        name: "pbsmon",
        operands: "",
        purpose: "Show whether the node is free.",
    },
    Program {
        command: Command::Seff,
        name: "seff",
        operands: "JOB",
        purpose: "Compare what a job used with what it requested, and suggest what to request next time.",
    },
];

impl Command {
    /// Returns the commands that are programs, for which `rota link` makes links.
    pub fn programs() -> impl Iterator<Item = Self> {
        PROGRAMS.iter().map(|program| program.command)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::programs().find(|command| command.name() == name)
    }

    pub fn name(self) -> &'static str {
        PROGRAMS.get(self as usize).map_or("#ROTA", |program| program.name)
    }

    /// Returns every option that the command knows, whether it is supported or not.
    pub fn options(self) -> impl Iterator<Item = &'static OptionSpec> {
        let tables =
            job_table::OPTIONS.iter().chain(query_table::OPTIONS).chain(torque_table::OPTIONS).chain(COMMON);
        // Slurm's own --container takes a bundle and is not supported. #ROTA lines have their own option of
        // that name.
        let is_shared_with_sbatch =
            |option: &OptionSpec| option.is_for(Self::Sbatch) && option.key() != "container";
        tables.filter(move |option| {
            option.is_for(self) || (self == Self::Rota && is_shared_with_sbatch(option))
        })
    }

    /// Returns whether the first operand begins another command line, so that no options can follow it.
    fn runs_something(self) -> bool {
        matches!(self, Self::Sbatch | Self::Srun | Self::Salloc | Self::Qsub | Self::Rota)
    }
}

/// The options that most commands share.
const COMMON: &[OptionSpec] = {
    use Command::*;
    &[
        supported(
            &[Sbatch, Srun, Salloc, Sacct, Sstat, Scontrol, Sacctmgr, Sreport, Sattach, Seff],
            "-h, --help",
        )
        .help("Show this help."),
        supported(&[Scancel, Squeue, Sinfo, Sshare, Sprio, Qsub, Qstat, Qdel, Pbsnodes, Pbsmon], "--help")
            .help("Show this help."),
        supported(SLURM_COMMANDS, "--usage").help("The same as --help."),
        supported(SLURM_COMMANDS, "-V, --version").help("Show the version."),
        supported(&[Qsub, Qstat, Qdel, Pbsnodes, Pbsmon], "--version").help("Show the version."),
        ignored(SLURM_COMMANDS, "-v, --verbose"),
    ]
};

/// The commands that are Slurm's rather than Torque's.
const SLURM_COMMANDS: &[Command] = {
    use Command::*;
    &[
        Sbatch, Srun, Salloc, Scancel, Squeue, Sinfo, Sacct, Sstat, Sshare, Sprio, Scontrol, Sacctmgr,
        Sreport, Sattach, Seff,
    ]
};

/// How far Rota supports an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Supported,
    /// The option is accepted, and has no effect on one machine.
    Ignored,
    Refused,
}

/// Whether an option takes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueKind {
    Nothing,
    Value,
    /// The option takes a value only when the value is attached: `--nice=5` or `-I5`.
    MaybeValue,
}

/// The definition of one option.
#[derive(Debug)]
pub struct OptionSpec {
    /// A set with one bit for each command that has the option.
    commands: u32,
    /// The option as help shows it: `-A, --account=NAME`, `--nice[=N]`, `--hold`, or Torque's `-l LIST`.
    pub form: &'static str,
    /// The position of the long name in `form`. It is found at compile time, because every lookup compares
    /// all long names.
    long: Option<Range<u8>>,
    pub support: Support,
    /// What the option does, or why it is refused.
    pub help: &'static str,
    /// Other long names that Slurm accepts.
    aliases: &'static [&'static str],
    /// The environment variable that sets the option.
    variable: Option<Variable>,
}

/// The name of an environment variable that sets an option.
#[derive(Clone, Copy, Debug)]
enum Variable {
    /// The part that follows `SBATCH_`, `SALLOC_` or `SLURM_`, depending on the command.
    Suffix(&'static str),
    Exact(&'static str),
}

const fn supported(commands: &[Command], form: &'static str) -> OptionSpec {
    OptionSpec {
        commands: command_bits(commands),
        form,
        long: long_name_in(form),
        support: Support::Supported,
        help: "",
        aliases: &[],
        variable: None,
    }
}

const fn command_bits(commands: &[Command]) -> u32 {
    match commands {
        [] => 0,
        [first, rest @ ..] => 1 << *first as u32 | command_bits(rest),
    }
}

/// Returns the byte range of the long name in an option's syntax, such as `account` in `-A, --account=NAME`.
const fn long_name_in(form: &str) -> Option<Range<u8>> {
    let form = form.as_bytes();
    let mut start = 2;
    while start < form.len() && !matches!((form[start - 2], form[start - 1]), (b'-', b'-')) {
        start += 1;
    }
    let mut end = start;
    while end < form.len() && !matches!(form[end], b'=' | b'[') {
        end += 1;
    }
    if start < end { Some(start as u8..end as u8) } else { None }
}

const fn ignored(commands: &[Command], form: &'static str) -> OptionSpec {
    OptionSpec { support: Support::Ignored, ..supported(commands, form) }
}

const fn refused(commands: &[Command], form: &'static str) -> OptionSpec {
    OptionSpec { support: Support::Refused, ..supported(commands, form) }
}

impl OptionSpec {
    const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    const fn variable(self, suffix: &'static str) -> Self {
        Self { variable: Some(Variable::Suffix(suffix)), ..self }
    }

    const fn exact_variable(self, name: &'static str) -> Self {
        Self { variable: Some(Variable::Exact(name)), ..self }
    }

    fn is_for(&self, command: Command) -> bool {
        self.commands & command_bits(&[command]) != 0
    }

    /// Returns the option's letter, if it has one.
    pub fn short(&self) -> Option<char> {
        self.form.chars().nth(1).filter(|letter| *letter != '-')
    }

    /// Returns the option's long name without its dashes, if it has one.
    pub fn long(&self) -> Option<&'static str> {
        self.long.as_ref().map(|long| &self.form[long.start.into()..long.end.into()])
    }

    /// Returns the name by which code looks the option up: the long name, or else the letter.
    pub fn key(&self) -> &'static str {
        self.long().unwrap_or(&self.form[1..2])
    }

    /// Returns the option as a message names it, such as `--account` or `-l`.
    pub fn flag(&self) -> String {
        self.long().map_or_else(|| self.form[..2].into(), |long| format!("--{long}"))
    }

    pub fn takes(&self) -> ValueKind {
        if self.form.contains("[=") {
            ValueKind::MaybeValue
        } else if self.form.contains('=') || (self.long().is_none() && self.form.contains(' ')) {
            ValueKind::Value
        } else {
            ValueKind::Nothing
        }
    }

    fn long_names(&self) -> impl Iterator<Item = &'static str> {
        self.long().into_iter().chain(self.aliases.iter().copied())
    }

    /// Returns the name of the environment variable that sets the option for `command`.
    pub fn variable_for(&self, command: Command) -> Option<String> {
        match (self.variable?, command) {
            (Variable::Exact(name), _) => Some(name.into()),
            (Variable::Suffix(suffix), Command::Sbatch) => Some(format!("SBATCH_{suffix}")),
            (Variable::Suffix(suffix), Command::Salloc) => Some(format!("SALLOC_{suffix}")),
            (Variable::Suffix(suffix), Command::Srun) => Some(format!("SLURM_{suffix}")),
            (Variable::Suffix(_), _) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn no_command_has_a_name_twice() {
        for (index, command) in Command::programs().chain([Command::Rota]).enumerate() {
            assert_eq!(command as usize, index);
            let mut seen = BTreeSet::new();
            for option in command.options() {
                let names = option.long_names().map(String::from).chain(option.short().map(String::from));
                for name in names {
                    assert!(seen.insert(name.clone()), "{command:?} has {name} twice");
                }
            }
        }
    }
}
