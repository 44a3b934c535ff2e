//! Catches common slips in a command line before its job has waited in the queue, and gives the right form.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, Command};
use model::text::excerpt;
use model::{Bytes, Environment, Failure, Kind, Memory, Span};
use textfile::shell::{command_line, quote};
use user_env::tools::find_on_path;

/// The flags for resources that nobody means for their own program without typing `--` first.
const RESOURCE_FLAGS: [&str; 7] =
    ["--gpus", "--gpu-memory", "--gpu-share", "--cpus", "--mem", "--time", "--partition"];

/// Options of Slurm's, each with what to type in Rota's own commands.
const SLURM_OPTIONS: [(&[&str], &str); 16] = [
    (&["--gres", "--gpus-per-node", "--gpus-per-task", "-G"], "--gpus 1, or --gpus a100:2"),
    (&["--job-name"], "--name NAME"),
    (&["--cpus-per-task", "--cpus-per-gpu", "--mincpus"], "--cpus 8, which is the total for the whole job"),
    (&["--mem-per-cpu", "--mem-per-gpu"], "--mem 32G, which is the total for the whole job"),
    (&["--dependency"], "--after JOB to wait until JOB succeeds, or --after-any JOB to wait until JOB ends"),
    (&["--mail-type", "--mail-user"], "--notify"),
    (&["--export"], "--env NAME=VALUE; the job also gets your other environment variables by default"),
    (&["--nodelist"], "--node NAME"),
    (&["--constraint", "-C"], "--gpus TYPE:1 or --gpu-memory 40G, or an #SBATCH line in a script"),
    (&["--error"], "--output FILE; the file gets both standard output and standard error"),
    (&["--input"], "--stdin, and add < FILE at the end of the command"),
    (&["--chdir", "-D"], "`cd FOLDER` before you run the command"),
    (&["--wrap"], "-- bash -c 'COMMANDS'"),
    (&["--test-only"], "--dry-run"),
    (&["--pty"], "`rota shell`"),
    (
        &["--ntasks", "--ntasks-per-node", "-n"],
        "a launcher such as torchrun, or #SBATCH lines and srun in a script",
    ),
];

/// Returns the failure for an option that is Slurm's, and that Rota's own commands have in another form.
pub fn slurm_option(typed: &str) -> Option<Failure> {
    let name = typed.split('=').next()?;
    let (_, advice) = SLURM_OPTIONS.iter().find(|(names, _)| names.contains(&name))?;
    Some(slip(
        format!("{name} is an option of sbatch and srun, not of this command"),
        format!("instead, use {advice}"),
    ))
}

fn slip(message: String, hint: String) -> Failure {
    Failure::new(Kind::Input, message).hint(hint)
}

/// Refuses a long option that was typed with one dash, since `-gpus` would be read as `-g pus`. `arguments`
/// are the words after the name of `root`. The arguments of a user's program are not checked.
pub fn check_dashes(root: &Command, arguments: &[OsString]) -> Result<(), Failure> {
    let mut command = root;
    let mut words = arguments.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    while let Some(word) = words.next() {
        let long = |name: &str| command.get_arguments().find(|option| option.get_long() == Some(name));
        let option = if let Some(name) = word.strip_prefix("--") {
            long(name)
        } else if let Some(letters) = word.strip_prefix('-') {
            let name = letters.split('=').next().unwrap_or_default();
            if long(name).is_some() {
                return Err(slip(format!("the option -{name} needs two dashes"), format!("write --{name}")));
            }
            let letter = letters.parse::<char>().ok();
            command.get_arguments().find(|option| letter.is_some() && option.get_short() == letter)
        } else if let Some(subcommand) = command.find_subcommand(&*word) {
            command = subcommand;
            None
        } else if command.get_positionals().any(takes_any_words) {
            break;
        } else {
            None
        };
        if option.is_some_and(|option| option.get_action().takes_values() && !option.is_require_equals_set())
        {
            words.next();
        }
    }
    Ok(())
}

fn takes_any_words(argument: &Arg) -> bool {
    argument.is_trailing_var_arg_set() || argument.is_allow_hyphen_values_set()
}

/// Returns `rota run` with the options that the user has typed, as the start of a corrected command line.
fn typed_start(before: &[Bytes]) -> String {
    match before {
        [] => "rota run".into(),
        _ => format!("rota {}", command_line(before.iter().filter(|word| word.0 != b"--"))),
    }
}

/// Returns whether Python is on the `PATH` only under the name `python3`.
fn has_only_python3(variables: &Environment) -> bool {
    let has = |name: &str| find_on_path(name, variables, [".".into()]).is_some();
    !has("python") && has("python3")
}

/// Returns a warning if the command is `python` where only `python3` exists. It is no reason to refuse the
/// job, which may run on a machine that has both.
pub fn missing_python(command: &[Bytes], variables: &Environment) -> Option<String> {
    (command.first()?.0 == b"python" && has_only_python3(variables))
        .then(|| "python is not on your PATH, but python3 is; if the job cannot start, use python3".into())
}

/// Returns a warning if the command is like `python train.py`, and that file does not exist. It is no reason
/// to refuse the job, since the file may be created before the job starts.
pub fn missing_script(command: &[Bytes]) -> Option<String> {
    let [program, script, ..] = command else { return None };
    let program = crate::environment::file_name(program.as_os_str());
    let path = Path::new(script.as_os_str());
    let is_script = match path.extension()?.to_str()? {
        "py" => program.starts_with("python"),
        "sh" => ["bash", "sh"].contains(&program.as_str()),
        _ => false,
    };
    (is_script && !script.0.starts_with(b"-") && !path.exists()).then(|| {
        format!("the file {} does not exist, so the job will probably fail", excerpt(&script.lossy()))
    })
}

/// Refuses a command that can't be what the user meant. `before` is the part of the command line that Rota
/// has read, if it was typed, and `variables` are those that the job will get.
pub fn check_program(before: &[Bytes], command: &[Bytes], variables: &Environment) -> Result<(), Failure> {
    let Some((program, arguments)) = command.split_first() else { return Ok(()) };
    let name = program.lossy();
    let path = Path::new(program.as_os_str());
    // A job also finds a bare name in its own folder.
    if find_on_path(&name, variables, [".".into()]).is_some() {
        return Ok(());
    }
    let shown = excerpt(&name);
    let start = typed_start(before);
    let rest = if arguments.is_empty() { "" } else { " ..." };
    if path.is_file() {
        let interpreter = match path.extension().and_then(|ending| ending.to_str()) {
            Some("py") if has_only_python3(variables) => "python3",
            Some("py") => "python",
            Some("R" | "r") => "Rscript",
            Some("jl") => "julia",
            _ => "bash",
        };
        let file = command_line([program]);
        let hint = format!(
            "run: {start} -- {interpreter} {file}{rest}\nor make the file executable first: chmod +x {file}"
        );
        return Err(slip(format!("{shown} is not executable"), hint));
    }
    if let [.., flag, number] = before
        && let Some(value) = value_with_unit(&flag.lossy(), &number.lossy(), &name)
    {
        let message = format!(
            "the space in '{number} {shown}' makes '{shown}' the job's command",
            number = number.lossy()
        );
        return Err(slip(message, format!("write {} {value}", flag.lossy())));
    }
    if let Some((variable, _)) = name.split_once('=').filter(|(variable, _)| is_variable_name(variable)) {
        let hint = format!("run: {start} --env {variable}=VALUE -- COMMAND");
        return Err(slip(
            format!("cannot set {variable} in front of the command, because the job does not run in a shell"),
            hint,
        ));
    }
    if let Some((kind, jobs)) =
        name.split_once(':').filter(|(kind, _)| ["afterok", "afterany"].contains(kind))
    {
        let flag = if kind == "afterok" { "--after" } else { "--after-any" };
        let hint = format!(
            "in this command, -d means --detach; to wait for another job, use {flag} {}",
            excerpt(&jobs.replace(':', ","))
        );
        return Err(slip(format!("{shown} is a dependency as sbatch writes it, not a command"), hint));
    }
    if name.contains([' ', '\n', ';', '&', '|', '<', '>']) {
        let needs_no_shell = name.chars().all(|c| c.is_alphanumeric() || " _-./".contains(c));
        let hint = if needs_no_shell {
            format!("remove the quotes: {start} -- {name}")
        } else {
            format!("run: {start} -- bash -c {}", quote(&name))
        };
        return Err(slip(format!("'{shown}' is a shell command line, not the name of a program"), hint));
    }
    Ok(())
}

/// Returns the value that was meant, if `flag` was given a bare `number` and the next word is its `unit`.
fn value_with_unit(flag: &str, number: &str, unit: &str) -> Option<String> {
    number.parse::<u32>().ok()?;
    let joined = format!("{number}{unit}");
    let value = match flag {
        "--time" | "-t" => joined.parse::<Span>().ok()?.to_string(),
        "--mem" | "--gpu-memory" | "--gpu-share" => joined.parse::<Memory>().ok()?.to_string(),
        _ => return None,
    };
    Some(value.replace(' ', ""))
}

/// Returns whether a shell would take this for the name of a variable.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Refuses one of Rota's flags that comes after the command, unless `--` or the same flag comes before the
/// command. `before` is the part of the command line that Rota has read.
pub fn check_late_flags(before: &[Bytes], command: &[Bytes]) -> Result<(), Failure> {
    let has_flag = |words: &[Bytes], flag: &str| words.iter().any(|word| flag_name(word) == flag.as_bytes());
    if has_flag(before, "--") {
        return Ok(());
    }
    let Some(flag) = RESOURCE_FLAGS.iter().find(|flag| has_flag(command, flag) && !has_flag(before, flag))
    else {
        return Ok(());
    };
    let program = command_line(command.first());
    let start = typed_start(before);
    let hint = format!(
        "if the option is for the job, run: {start} {flag} ... -- {program} ...\n\
         if the option is for your program, run: {start} -- {program} ... {flag} ..."
    );
    Err(slip(
        format!("{flag} comes after the command, so it would go to your program and not to the job"),
        hint,
    ))
}

/// Returns a warning if the command has `--gpus`, for a job that has no GPU.
pub fn gpus_for_program(command: &[Bytes]) -> Option<String> {
    let has_flag = command.iter().any(|word| flag_name(word) == b"--gpus");
    has_flag.then(|| {
        "--gpus is passed to your program, and the job has no GPU; to request GPUs for the job, also put \
         --gpus before the --"
            .into()
    })
}

fn flag_name(word: &Bytes) -> &[u8] {
    word.0.split(|byte| *byte == b'=').next().unwrap_or_default()
}
