//! The options of sbatch, srun, salloc and qsub. They are gathered from a script's directives, then from
//! environment variables, and then from the command line. Each source overrides the one before.

mod apply;
mod paths;
mod qsub;
mod script;
mod step;
mod words;

use model::text::{excerpt, join};
use model::{ArrayRequest, Export, Failure, JobRef, JobSpec, Kind, Span};

pub use qsub::QsubOptions;
pub use script::{Directive, DirectiveKind, Script};
pub use step::{GpuBind, StepResources, programs_by_rank};
use words::split_words;

use crate::options::{Command, GivenOption, ParsedArgs, Source, parse_args};
use crate::{CommandError, SlurmTimeFormat};

/// The things outside the command that the values of options can depend on.
pub struct OptionContext<'a> {
    pub time_format: &'a SlurmTimeFormat,
    /// Looks up one of the submitter's environment variables.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

/// Everything that the options ask for.
#[derive(Debug, Default)]
pub struct JobOptions {
    /// The job's specification. Its `work_dir` is as the user wrote it, and empty if none was given.
    pub spec: JobSpec,
    pub array: Option<ArrayRequest>,
    pub hold: bool,
    pub export: Export,
    /// The names of the resource limits that the job inherits, or `None` for the default set.
    pub propagate: Option<Vec<String>>,
    pub umask: Option<u32>,
    pub clusters: Vec<String>,
    pub wrap: Option<String>,
    pub parsable: bool,
    pub quiet: bool,
    pub wait: bool,
    pub test_only: bool,
    pub snapshot: bool,
    pub no_shell: bool,
    pub immediate: Option<Span>,
    pub step: StepOptions,
    pub torque: QsubOptions,
    pub warnings: SubmitWarnings,
    /// The options that the current source has set, among those that exclude each other.
    set_by_current_source: Vec<&'static str>,
}

/// The options that only concern a step of `srun`.
#[derive(Debug, Default)]
pub struct StepOptions {
    pub job: Option<JobRef>,
    pub label: bool,
    pub pty: bool,
    pub overlap: bool,
    pub exact: bool,
    pub kill_on_bad_exit: bool,
    pub wait: Option<Span>,
    pub multi_prog: bool,
    pub preserve_env: bool,
    /// Whether the tasks find each other through the Process Management Interface of MPI.
    pub pmi: bool,
    pub gpu_bind: Option<GpuBind>,
}

/// The warnings to show to the submitter.
#[derive(Debug, Default)]
pub struct SubmitWarnings {
    /// The things that were accepted here, but that Slurm would refuse or misread.
    pub unportable: Vec<String>,
    /// Likely mistakes, one line each.
    pub warnings: Vec<String>,
}

impl SubmitWarnings {
    /// The maximum number of remarks of each kind that are shown, so that they fit on a screen.
    const MAX_SHOWN: usize = 12;

    /// Records that `written` was corrected to `read`.
    fn add_correction(&mut self, written: &str, read: &str) {
        self.unportable.push(format!("'{}', which Rota reads as '{}'", excerpt(written), excerpt(read)));
    }

    /// Returns the lines to show: one for each warning, and a single one for all that is not portable.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Self::first_few(&self.warnings);
        if !self.unportable.is_empty() {
            let unportable = join(Self::first_few(&self.unportable), "; ");
            lines.push(format!("Rota accepts this, but Slurm would not: {unportable}"));
        }
        lines
    }

    fn first_few(remarks: &[String]) -> Vec<String> {
        let mut shown: Vec<String> = remarks.iter().take(Self::MAX_SHOWN).cloned().collect();
        if remarks.len() > Self::MAX_SHOWN {
            shown.push(format!("and {} more", remarks.len() - Self::MAX_SHOWN));
        }
        shown
    }
}

impl JobOptions {
    /// Applies the directives of the script called `name`. Torque's are applied first, so that the others
    /// override them.
    pub fn add_script(
        &mut self,
        script: &Script,
        name: &str,
        context: &OptionContext,
    ) -> Result<(), CommandError> {
        self.warnings.unportable.extend(script.repairs.iter().cloned());
        self.warnings.warnings.extend(script.ignored.iter().map(|remark| format!("{name}, {remark}")));
        for kind in [DirectiveKind::Pbs, DirectiveKind::Slurm, DirectiveKind::Rota] {
            self.set_by_current_source.clear();
            let unportable_before = self.warnings.unportable.len();
            for directive in script.directives.iter().filter(|directive| directive.kind == kind) {
                self.add_directive(directive, context).map_err(|error| {
                    let Failure { message, .. } = &error.failure;
                    let message = format!(
                        "{message}\n  in {name}, line {}: {}",
                        directive.line,
                        excerpt(&directive.whole)
                    );
                    CommandError { failure: Failure { message, ..error.failure }, ..error }
                })?;
            }
            // Slurm never reads #ROTA lines, so nothing in them can be unportable.
            if kind == DirectiveKind::Rota {
                self.warnings.unportable.truncate(unportable_before);
            }
        }
        Ok(())
    }

    fn add_directive(&mut self, directive: &Directive, context: &OptionContext) -> Result<(), CommandError> {
        let command = match directive.kind {
            DirectiveKind::Pbs => Command::Qsub,
            DirectiveKind::Slurm => Command::Sbatch,
            DirectiveKind::Rota => Command::Rota,
        };
        let words = split_words(&directive.text).map_err(CommandError::malformed)?;
        self.warnings
            .unportable
            .extend(words.corrections.iter().map(|what| format!("{what} in line {}", directive.line)));
        let scanned = parse_args(command, &words.words, Source::Directive)?;
        if let Some(operand) = scanned.operands.first() {
            let hint = match operand.as_str() {
                "hetjob" | "packjob" => "Rota does not support heterogeneous jobs",
                _ => "put quotes around a value that contains spaces, and put # before a comment",
            };
            let message = format!("Invalid directive found in batch script: {}", excerpt(operand));
            return Err(CommandError::malformed(Failure::new(Kind::Input, message).hint(hint)));
        }
        self.add(command, &scanned, Source::Directive, context)
    }

    /// Applies the environment variables that stand for options of `command`, such as `SBATCH_ACCOUNT`.
    pub fn add_variables(&mut self, command: Command, context: &OptionContext) -> Result<(), CommandError> {
        self.set_by_current_source.clear();
        for (name, given) in ParsedArgs::from_variables(command, context.variable) {
            given.option.check_supported().map_err(|failure| failure.at(&name))?;
            self.apply(command, &given, context).map_err(|error| error.at(&name))?;
        }
        Ok(())
    }

    /// Applies the options of the command line.
    pub fn add_command_line(
        &mut self,
        command: Command,
        scanned: &ParsedArgs,
        context: &OptionContext,
    ) -> Result<(), CommandError> {
        self.set_by_current_source.clear();
        self.add(command, scanned, Source::CommandLine, context)
    }

    fn add(
        &mut self,
        command: Command,
        scanned: &ParsedArgs,
        source: Source,
        context: &OptionContext,
    ) -> Result<(), CommandError> {
        for (written, read) in &scanned.corrections {
            self.warnings.add_correction(written, read);
        }
        for given in &scanned.options {
            let given =
                GivenOption { value: paths::resolve(given, source, context, &mut self.warnings), ..*given };
            match command {
                Command::Qsub => qsub::apply(self, &given, context)?,
                _ => self.apply(command, &given, context)?,
            }
        }
        Ok(())
    }

    /// Sets one of sbatch's options by its long name.
    fn set(&mut self, key: &str, value: &str, context: &OptionContext) -> Result<(), CommandError> {
        let option = Command::Sbatch.options().find(|option| option.key() == key);
        let option =
            option.ok_or_else(|| Failure::new(Kind::Unsupported, format!("sbatch has no --{key}")))?;
        self.apply(Command::Sbatch, &GivenOption { option, value: Some(value.into()) }, context)
    }
}
