//! The effect of each of qsub's options, mostly in terms of sbatch's options.

use model::text::{excerpt, join};
use model::{Failure, Kind, Memory};

use super::{JobOptions, OptionContext, split_words};
use crate::options::{GivenOption, Support};
use crate::values::{self, is_digits, unreadable};
use crate::{CommandError, torque};

/// The options that only qsub has.
#[derive(Debug, Default)]
pub struct QsubOptions {
    pub interactive: bool,
    pub binary: bool,
    pub shell: Option<String>,
    pub arguments: Vec<String>,
    /// The letter of the stream whose file takes both output and error.
    join: Option<char>,
}

/// Applies one of qsub's options.
pub(super) fn apply(
    options: &mut JobOptions,
    given: &GivenOption,
    context: &OptionContext,
) -> Result<(), CommandError> {
    let text = given.text();
    options.spec.torque = true;
    let mut set = |key, value: &str| options.set(key, value, context);
    match given.option.key() {
        _ if given.option.support == Support::Ignored => {}
        "a" => set("begin", &start_time(text, context))?,
        "A" => set("account", text)?,
        "d" | "w" => set("chdir", text)?,
        "o" => set("output", without_host(text))?,
        "e" => set("error", without_host(text))?,
        "h" => set("hold", "")?,
        "J" | "t" => set("array", text)?,
        "M" => set("mail-user", text)?,
        "m" => {
            let events = [('b', "BEGIN"), ('e', "END"), ('a', "FAIL"), ('n', "NONE")];
            let chosen = events.into_iter().filter(|(letter, _)| text.contains(*letter));
            set("mail-type", &join(chosen.map(|(_, event)| event), ","))?;
        }
        "N" => set("job-name", text)?,
        "P" => set("wckey", text)?,
        "q" => set("partition", text.split('@').next().unwrap_or(text))?,
        "r" => set(if values::yes_or_no(text)? { "requeue" } else { "no-requeue" }, "")?,
        "z" => set("quiet", "")?,
        "p" => {
            let priority: i16 =
                text.parse().map_err(|_| unreadable(text, "a priority", "write -1024 to 1023"))?;
            options.spec.nice = -i32::from(priority.min(0));
        }
        "v" => options.export.set.extend(values::parse_export(text).set),
        "l" => apply_resources(options, text, context)?,
        "W" => apply_attribute(options, text, context)?,
        "b" => options.torque.binary = text == "y",
        "F" => options.torque.arguments = split_words(text)?.words,
        "I" => options.torque.interactive = true,
        "j" => options.torque.join = text.chars().next().filter(|first| "oe".contains(*first)),
        "S" => options.torque.shell = text.split(['@', ',']).next().map(String::from),
        "help" | "version" => {}
        key => {
            return Err(Failure::new(Kind::Unsupported, format!("-{key} is listed but does nothing")).into());
        }
    }
    Ok(())
}

/// Drops the host from `host:/path`. The host can only be this machine.
fn without_host(path: &str) -> &str {
    path.split_once(":/").map_or(path, |(host, _)| &path[host.len() + 1..])
}

impl JobOptions {
    /// Decides where a Torque job's output and error go. With `defaults`, a log that was not named gets
    /// Torque's name. So does a log for which a folder was given in place of a file.
    pub fn name_torque_logs(&mut self, defaults: bool, is_folder: impl Fn(&str) -> bool) {
        let spec = &mut self.spec;
        let id = if self.array.is_some() { "%A.%a" } else { "%j" };
        for (path, letter) in [(&mut spec.stdout, 'o'), (&mut spec.stderr, 'e')] {
            *path = match path.take() {
                Some(folder) if folder.ends_with('/') || is_folder(&folder) => {
                    Some(format!("{folder}/%x.{letter}{id}"))
                }
                None if defaults => Some(format!("%x.{letter}{id}")),
                path => path,
            };
        }
        match self.torque.join {
            Some('o') => spec.stderr = None,
            Some(_) => spec.stdout = spec.stderr.take().or(spec.stdout.take()),
            None => {}
        }
    }
}

/// Rewrites Torque's `[[[[CC]YY]MM]DD]hhmm[.SS]` in a form that `--begin` reads. Any other text is returned
/// unchanged.
fn start_time(text: &str, context: &OptionContext) -> String {
    let (digits, seconds) = text.split_once('.').unwrap_or((text, "00"));
    if !is_digits(digits) || ![4, 6, 8, 10, 12].contains(&digits.len()) {
        return text.into();
    }
    let today = context.time_format.strftime("%Y%m%d", context.time_format.now);
    let full = format!("{}{digits}", &today[..(12 - digits.len()).min(today.len())]);
    let time = format!("{}:{}:{seconds}", &full[8..10], &full[10..]);
    if digits.len() == 4 { time } else { format!("{}-{}-{}T{time}", &full[..4], &full[4..6], &full[6..8]) }
}

/// Applies the resource list of `-l`.
fn apply_resources(
    options: &mut JobOptions,
    list: &str,
    context: &OptionContext,
) -> Result<(), CommandError> {
    for resource in values::split_list(list) {
        let (name, value) = resource.split_once('=').unwrap_or((&resource, ""));
        match name.to_ascii_lowercase().as_str() {
            "walltime" => options.set("time", &walltime(value), context)?,
            "nodes" | "select" => apply_chunk(options, name.eq_ignore_ascii_case("select"), value, context)?,
            _ => {
                // People join the other resources with colons too.
                for part in resource.split(':') {
                    apply_resource(options, part, 1, context)?;
                }
            }
        }
    }
    Ok(())
}

/// Rewrites a walltime for `--time`. A bare number is seconds to Torque, but minutes to Slurm.
fn walltime(text: &str) -> String {
    match text.split(':').collect::<Vec<_>>()[..] {
        [seconds] if is_digits(seconds) => format!("0:{seconds}"),
        [days, hours, minutes, seconds] => format!("{days}-{hours}:{minutes}:{seconds}"),
        _ => text.into(),
    }
}

/// Applies `nodes=1:ppn=4:gpus=1:feature`, or `select=2:ncpus=4`, whose chunks may share the one node.
fn apply_chunk(
    options: &mut JobOptions,
    is_select: bool,
    text: &str,
    context: &OptionContext,
) -> Result<(), CommandError> {
    if text.contains('+') {
        return Err(Failure::new(
            Kind::NodeCount,
            format!("'{}' asks for several kinds of node, but there is only one node", excerpt(text)),
        )
        .into());
    }
    let mut parts = text.split(':').peekable();
    let mut copies = 1;
    match parts.next_if(|first| !first.contains('=')) {
        Some(count) if is_select => {
            copies = count
                .parse()
                .map_err(|_| unreadable(count, "a number of chunks", "write select=1:ncpus=4"))?;
        }
        Some(count) if is_digits(count) => options.set("nodes", count, context)?,
        Some(host) => options.set("nodelist", host, context)?,
        None => {}
    }
    if copies > 1 {
        set_cpus_as_tasks(options, "ntasks", &copies.to_string(), context)?;
    }
    // These three words say how the GPUs are shared, which they never are here.
    let is_feature =
        |part: &&str| !part.contains('=') && !["exclusive_process", "shared", "default"].contains(part);
    let features = join(parts.clone().filter(is_feature), "&");
    if !features.is_empty() {
        options.set("constraint", &features, context)?;
    }
    for part in parts.filter(|part| part.contains('=')) {
        apply_resource(options, part, copies, context)?;
    }
    Ok(())
}

/// Applies one `name=value` resource. Counts and sizes are multiplied by `copies`, the number of chunks.
fn apply_resource(
    options: &mut JobOptions,
    resource: &str,
    copies: u32,
    context: &OptionContext,
) -> Result<(), CommandError> {
    let (name, value) = resource.split_once('=').unwrap_or((resource, ""));
    let total_count =
        || value.parse::<u32>().map_or(value.into(), |count| count.saturating_mul(copies).to_string());
    let (key, value) = match name.to_ascii_lowercase().as_str() {
        "ppn" | "mppnppn" => ("ntasks-per-node", value.into()),
        "procs" | "mpiprocs" | "mppwidth" => ("ntasks", total_count()),
        "ncpus" => ("mincpus", total_count()),
        "ompthreads" | "mppdepth" => ("cpus-per-task", value.into()),
        "gpus" | "ngpus" | "naccelerators" => ("gres", format!("gpu:{}", total_count())),
        "gpu_type" | "gpu_model" | "feature" | "proc" => ("constraint", value.into()),
        "mem" | "mppmem" => ("mem", megabytes(value, copies)),
        "pmem" => ("mem-per-cpu", megabytes(value, 1)),
        "vmem" if options.spec.request.memory.is_none() => ("mem", megabytes(value, copies)),
        "host" => ("nodelist", value.into()),
        "qos" => ("qos", value.into()),
        "nice" => ("nice", value.into()),
        "place" | "naccesspolicy" if value.contains("excl") || value == "singlejob" => {
            ("exclusive", String::new())
        }
        _ => {
            options
                .warnings
                .warnings
                .push(format!("the resource '{}' is not supported here, and is ignored", excerpt(resource)));
            return Ok(());
        }
    };
    match key {
        "ntasks" | "ntasks-per-node" => set_cpus_as_tasks(options, key, &value, context),
        _ => options.set(key, &value, context),
    }
}

/// Sets a count of CPUs as a count of tasks, which gives `mpirun` and `srun` their slots. The job is marked,
/// because Torque starts only the script and not that many tasks.
fn set_cpus_as_tasks(
    options: &mut JobOptions,
    key: &str,
    count: &str,
    context: &OptionContext,
) -> Result<(), CommandError> {
    options.set(key, count, context)?;
    options.spec.request.tasks_are_cpus = true;
    Ok(())
}

/// Rewrites a size in megabytes, multiplied by `copies`. A bare number is bytes to Torque and megabytes to
/// Slurm, so only a long number is taken as bytes.
fn megabytes(text: &str, copies: u32) -> String {
    let is_in_bytes = text.len() > 7 || text.ends_with(['b', 'B']);
    let memory = match text.trim_end_matches(['b', 'B']).parse::<u64>() {
        Ok(bytes) if is_in_bytes => Some(Memory(bytes.div_ceil(1 << 20))),
        _ => text.parse().ok(),
    };
    memory.map_or(text.into(), |memory| format!("{}M", memory.times(copies).0))
}

/// Applies the attribute of `-W`.
fn apply_attribute(
    options: &mut JobOptions,
    text: &str,
    context: &OptionContext,
) -> Result<(), CommandError> {
    match text.split_once('=').unwrap_or((text, "")) {
        ("depend", list) => {
            let kind = |word: &str| word.replace("afterstart", "after").replace("array", "");
            let word =
                |word: &str| torque::parse_job_ref(word).map_or_else(|_| kind(word), |job| job.to_string());
            let terms = list.split(',').map(|term| join(term.split(':').map(word), ":"));
            options.set("dependency", &join(terms, ","), context)?;
        }
        ("block", value) => options.wait = values::yes_or_no(value)?,
        ("umask", mask) => {
            options.umask = Some(
                u32::from_str_radix(mask, 8)
                    .map_err(|_| unreadable(mask, "a umask", "write it like 0022"))?,
            );
        }
        _ => options
            .warnings
            .warnings
            .push(format!("the attribute '{}' is not supported here, and is ignored", excerpt(text))),
    }
    Ok(())
}
