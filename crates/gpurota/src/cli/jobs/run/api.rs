//! Carries out the API's request to run a command, by the same steps as `rota run`.

use clap::Parser;
use clap::error::ContextKind;
use cli_core::input::Source;
use cli_core::job_flags;
use cli_core::submit::MAX_SUBMIT_LINE_CHARS;
use model::{Bytes, Failure, Kind, OrFail};
use protocol::Client;
use views::json::{Queued, RunAnswer};
use views::request::RunCommand;

use super::booking::NewBooking;
use super::prepare::JobInput;
use super::{Run, dry_run};

#[derive(Parser)]
#[command(no_binary_name = true)]
struct CommandLine {
    #[command(flatten)]
    run: Run,
}

/// Queues the request's job, or says what would be queued. It changes this process's current folder.
pub fn run_command(mut request: RunCommand) -> Result<RunAnswer, Failure> {
    if let Some(line) = &request.command_line {
        if !request.command.is_empty() || request.commands.is_some() {
            return Err(Failure::new(
                Kind::Input,
                "send only one of the fields command, command_line and commands",
            ));
        }
        let mut words = cli_core::input::split_words(line)?.into_iter().peekable();
        // As in a shell, words such as NAME=VALUE before the program set variables.
        while let Some(word) = words.next_if(|word| job_flags::variable(word).is_ok()) {
            request.env.extend(word.split_once('=').map(|(name, value)| (name.into(), value.into())));
        }
        request.command = words.collect();
    }
    if request.command.is_empty() && request.commands.is_none() {
        return Err(Failure::new(Kind::Input, "command is missing")
            .hint(r#"send a list such as ["python", "train.py"]"#));
    }
    if let Some(folder) = &request.folder {
        std::env::set_current_dir(user_env::folders::expanded(folder.trim()))
            .or_cannot(|| format!("enter the folder {folder}"))
            .map_err(|failure| Failure { kind: Kind::Input, ..failure })?;
    }
    let words = command_line(&request);
    let mut run = CommandLine::try_parse_from(&words).map_err(|error| field_failure(&error))?.run;
    let variables = request.env.iter().map(|(name, value)| job_flags::variable(&format!("{name}={value}")));
    run.job_flags.env = variables.collect::<Result<_, _>>()?;
    run.sweep.params = request.params.map(|text| Source::Field("params", text));
    run.sweep.commands = request.commands.map(|text| Source::Field("commands", text));

    let words: Vec<Bytes> = words.into_iter().map(Bytes::from).collect();
    let submit_line = format!("rota run {}", textfile::shell::command_line(&words));
    let mut client = Client::connect()?;
    let prepared = run.prepare(
        &mut client,
        &[],
        Some(model::text::shorten(&submit_line, MAX_SUBMIT_LINE_CHARS).into()),
    )?;
    if request.dry_run {
        return dry_run::ask(&mut client, prepared).map(RunAnswer::DryRun);
    }
    let booking = if request.book { NewBooking::make(&mut client, &prepared.submission)? } else { None };
    let mut ready = prepared.make_ready(&mut client, request.stdin.map_or(JobInput::None, JobInput::Text))?;
    ready.booking = booking;
    Ok(RunAnswer::Queued(Queued::from(&ready.submit(&mut client)?)))
}

/// Words the refusal of a flag's value as that of the request's field.
fn field_failure(error: &clap::Error) -> Failure {
    let text = |kind| error.get(kind).map(ToString::to_string);
    let field = |flag: String| {
        flag.trim_start_matches('-').split([' ', '=', '[']).next().unwrap_or_default().replace('-', "_")
    };
    let Some(name) = text(ContextKind::InvalidArg).map(field) else { return job_flags::flag_failure(error) };
    let message = match (text(ContextKind::InvalidValue), text(ContextKind::PriorArg).map(field)) {
        (Some(value), _) => {
            let cause = std::error::Error::source(error).filter(|cause| cause.is::<Failure>());
            let reason = cause.map_or("it is not one of the possible values".into(), ToString::to_string);
            format!("{name} can't be '{}': {reason}", model::text::excerpt(&value))
        }
        (None, Some(other)) => format!("{name} can't be given together with {other}"),
        (None, None) => return job_flags::flag_failure(error),
    };
    Failure::new(Kind::Input, message)
}

/// Returns the arguments of `rota run` that the request stands for, apart from its variables and its input.
/// A file whose text is in the request is named `-`.
fn command_line(request: &RunCommand) -> Vec<String> {
    let number = |value: Option<u32>| value.map(|number| number.to_string());
    let software = &request.software;
    let options = [
        ("name", request.name.clone()),
        ("array", request.array.clone()),
        ("max-running", number(request.max_running)),
        ("params", request.params.as_ref().map(|_| "-".into())),
        ("commands", request.commands.as_ref().map(|_| "-".into())),
        ("after", request.after.clone()),
        ("after-any", request.after_any.clone()),
        ("begin", request.begin.clone()),
        ("serve", number(request.port.map(u32::from))),
        ("resume", number(request.resume)),
        ("signal", request.signal.clone()),
        ("output", request.output.clone()),
        ("gpus", request.gpus.clone()),
        ("gpu-memory", request.gpu_memory.clone()),
        ("gpu-share", request.gpu_share.clone()),
        ("cpus", number(request.cpus)),
        ("mem", request.mem.clone()),
        ("time", request.time.clone()),
        ("partition", request.partition.clone()),
        ("account", request.account.clone()),
        ("qos", request.qos.clone()),
        ("node", request.node.clone()),
        ("nodes", number(request.nodes)),
        ("reservation", request.reservation.clone()),
        ("module", software.module.clone()),
        ("conda", software.conda.clone()),
        ("venv", software.venv.clone()),
        ("workspace", software.workspace.clone()),
        ("container", software.container.clone()),
        ("mount", software.mount.clone()),
    ];
    let switches = [
        ("--notify", request.notify),
        ("--book", request.book),
        ("--snapshot", request.snapshot),
        ("--no-pause", request.no_pause),
        ("--serve", request.serve && request.port.is_none()),
        ("--no-defaults", request.no_defaults),
    ];
    let options = options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?.trim())));
    let parameters = request.param.iter().map(|parameter| format!("--param={parameter}"));
    let switches = switches.into_iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| flag.to_owned());
    options
        .chain(parameters)
        .chain(switches)
        .chain(["--".into()])
        .chain(request.command.iter().cloned())
        .collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_request_has_a_field_for_every_flag_and_passes_it_on() {
        // These say how the command behaves at a terminal, and nothing about the job.
        const NOT_ABOUT_THE_JOB: [&str; 3] = ["detach", "json", "push"];
        const NOT_ON_THE_COMMAND_LINE: [&str; 3] = ["env", "stdin", "dry-run"];
        let empty = serde_json::to_value(serde_json::from_value::<RunCommand>(json!({})).unwrap()).unwrap();
        let command = CommandLine::command();
        for flag in command
            .get_arguments()
            .filter_map(clap::Arg::get_long)
            .filter(|flag| !NOT_ABOUT_THE_JOB.contains(flag))
        {
            let field = flag.replace('-', "_");
            assert!(empty.get(&field).is_some(), "the request has no field for --{flag}");
            if !NOT_ON_THE_COMMAND_LINE.contains(&flag) {
                let values: [Value; 4] = [json!("1"), json!(1), json!(true), json!(["1"])];
                let request = values
                    .into_iter()
                    .find_map(|value| serde_json::from_value(json!({ &field: value })).ok());
                let first_word = command_line(&request.unwrap()).remove(0);
                assert_eq!(first_word.split('=').next().unwrap(), format!("--{flag}"));
            }
        }
    }
}
