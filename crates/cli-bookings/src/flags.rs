//! Defines the flags that say when a booking is, and what it is for.

use clap::{Arg, Args};
use cli_core::resources::{self, Gpus};
use model::text::excerpt;
use model::{
    BookingRequest, Cycle, Failure, GpuId, GpuRequirement, Kind, Memory, Period, Site, Span, Time, WallClock,
};

/// The flags that give a booking's start and end.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "When")]
pub struct PeriodFlags {
    /// The time of the booking, as a range, a day or a start time: thu..fri, tomorrow, "mon 9:00..17:00",
    /// 2027-01-31T09:00
    #[arg(conflicts_with = "from")]
    when: Vec<String>,
    /// The start time, such as 14:00 or "tomorrow 9:00" [default: now]
    #[arg(long, alias = "start", value_name = "TIME")]
    from: Option<String>,
    /// The end time, such as 17:00 or fri. A day without a time means the end of that day
    #[arg(long, aliases = ["to", "end"], value_name = "TIME")]
    until: Option<String>,
    /// The length, such as 90m, 4h or 2d [default: 4h]. If this lab's calendar has fixed time slots, the
    /// default is instead the rest of the slot in which the booking starts
    #[arg(long = "for", short = 't', alias = "time", value_name = "LENGTH", conflicts_with = "until")]
    length: Option<String>,
}

/// Cuts an option's help off where it begins to speak of the default, for a command that has no such default.
pub fn without_default(option: Arg) -> Arg {
    let help = option.get_help().map(ToString::to_string).unwrap_or_default();
    let end =
        [" [default", ". If you give this", ". By default"].iter().filter_map(|start| help.find(start)).min();
    option.help(help[..end.unwrap_or(help.len())].to_owned())
}

/// Refuses the words of a time if they begin with a verb such as "cancel", and names the right command.
pub fn refuse_verb_as_time(words: &[String]) -> Result<(), Failure> {
    let Some(verb) = words.first() else { return Ok(()) };
    let id = words.get(1).map_or("ID".into(), |word| excerpt(word).to_string());
    let hint = match verb.as_str() {
        "cancel" | "release" | "delete" | "remove" | "rm" => {
            format!("run `rota bookings release {id}` to cancel or end a booking")
        }
        "change" | "edit" | "move" => format!("run `rota bookings change {id} TIME` to change a booking"),
        "extend" => "run `rota bookings extend ID LENGTH` to extend a booking".into(),
        "list" | "ls" | "show" => "run `rota bookings` to list the bookings".into(),
        _ => return Ok(()),
    };
    Err(Failure::new(Kind::Input, format!("this command expects a time, but got '{verb}'")).hint(hint))
}

impl PeriodFlags {
    /// Returns the period that the flags describe. `start` is the default start, and `end` works out the
    /// default end from the start.
    pub fn period(
        &self,
        wall: &WallClock,
        start: Time,
        end: impl FnOnce(Time) -> Time,
    ) -> Result<Period, Failure> {
        refuse_verb_as_time(&self.when)?;
        let (from, implied) = match (&self.from, self.when.is_empty()) {
            (Some(from), _) => (timespec::parse_start(from, wall)?, None),
            (None, true) => (start, None),
            (None, false) => {
                timespec::parse_range(&self.when.join(" "), wall).map(|asked| (asked.from, asked.until))?
            }
        };
        let until = match (&self.until, &self.length) {
            (Some(until), _) => timespec::parse_end(until, from.max(start.min(wall.now)), wall)?,
            // Slurm's form is accepted too, since `--time` takes it everywhere else.
            (_, Some(length)) if length.contains(':') => from + resources::time(length)?,
            (_, Some(length)) => timespec::later_by(from, length, wall)?,
            (None, None) => implied.unwrap_or_else(|| end(from)),
        };
        Ok(Period { from, until })
    }

    /// Returns a booking's period after these flags have changed it. A new start alone moves the whole
    /// period. A time without a day is on the day on which the booking starts, and a day without a time keeps
    /// the booking's time of day.
    pub fn changed(&self, old: Period, wall: &WallClock) -> Result<Period, Failure> {
        let start = self.from.clone().unwrap_or(self.when.join(" "));
        let mut flags = self.clone();
        let mut clock = wall.clone();
        if timespec::starts_with_a_time_alone(&start) {
            clock.now = wall.now.max(wall.cycle(Cycle::Day, old.from).from);
        } else if timespec::is_a_day_alone(&start) && self.until.is_none() {
            let at_same_time = format!("{start} {}", wall.civil(old.from).strftime("%H:%M:%S"));
            // If that time has passed today, the day alone makes the booking start now.
            let has_passed = timespec::parse_start(&at_same_time, wall)? < wall.now;
            flags.from = Some(if has_passed { start } else { at_same_time });
        }
        let period = flags.period(&clock, old.from, |from| from + old.length())?;
        let is_now = period.from == wall.now.floor(Span::SECOND) && old.contains(wall.now);
        Ok(if is_now { Period { from: old.from, ..period } } else { period })
    }

    /// Returns whether the flags give more than a start.
    pub fn is_given(&self) -> bool {
        !self.when.is_empty() || self.until.is_some() || self.length.is_some()
    }
}

/// The flags that give a booking's GPUs, CPUs and memory.
#[derive(Args)]
#[command(next_help_heading = "Resources")]
pub struct ResourceFlags {
    /// Choose which GPUs to book: "0,1" is GPU 0 and GPU 1, and "node1:0" is GPU 0 of the machine node1. To
    /// say only how many GPUs you need, use --gpus
    #[arg(long, value_name = "[NODE:]N", value_delimiter = ',')]
    gpu: Vec<String>,
    /// The number of GPUs, with an optional type, such as "2" or "a100:1". "a100,h100:1" accepts either type
    /// [default: 1]
    #[arg(long, short = 'g', value_name = "[TYPE:]N", value_parser = resources::gpus, conflicts_with = "gpu")]
    gpus: Option<Gpus>,
    /// Book only GPUs that have at least this much memory, such as 40G
    #[arg(long, alias = "gpu-mem", value_name = "SIZE", conflicts_with = "gpu")]
    gpu_memory: Option<Memory>,
    /// The number of CPUs, such as 8. If you give this without --gpu or --gpus, no GPU is booked [default: in
    /// proportion to the GPUs]
    #[arg(long, short = 'c', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    cpus: Option<u32>,
    /// The amount of main memory (RAM), such as 64G [default: in proportion to the GPUs or CPUs]
    #[arg(long, alias = "memory", value_name = "SIZE")]
    mem: Option<Memory>,
    /// Book on the machine with this name. By default, Rota tries the machine that you are logged in to
    /// first, and then the other machines
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl ResourceFlags {
    /// Returns the resources of a new booking.
    pub fn to_request(&self, site: &Site) -> Result<BookingRequest, Failure> {
        let node = match &self.node {
            Some(name) => site.find_node(name)?,
            None => site.largest_node(),
        };
        self.changed(&scheduler::default_booking_resources(node, self.cpus, self.mem), site)
    }

    /// Returns a booking's resources after these flags have changed them.
    pub fn changed(&self, old: &BookingRequest, site: &Site) -> Result<BookingRequest, Failure> {
        let need = |count, kinds| GpuRequirement { count, kinds, min_memory: self.gpu_memory };
        let (gpu_ids, gpus) = match &self.gpus {
            _ if !self.gpu.is_empty() => (self.named(site)?, Vec::new()),
            Some(Gpus(requests)) => (
                Vec::new(),
                requests.iter().map(|request| need(request.count, request.kinds.clone())).collect(),
            ),
            None if self.gpu_memory.is_some() => (Vec::new(), vec![need(old.gpu_count().max(1), Vec::new())]),
            None => (old.gpu_ids.clone(), old.gpus.clone()),
        };
        let node = self
            .node
            .as_deref()
            .map(|name| site.find_node(name).map(|node| node.name.clone()))
            .transpose()?;
        let node = if self.gpu.is_empty() { node.or(old.node.clone()) } else { node };
        Ok(BookingRequest {
            gpu_ids,
            gpus,
            cpus: self.cpus.or(old.cpus),
            memory: self.mem.or(old.memory),
            node,
        })
    }

    /// Returns the GPUs that `--gpu` names. With `--node`, a bare number means a GPU of that machine.
    fn named(&self, site: &Site) -> Result<Vec<GpuId>, Failure> {
        let with_node = |name: &String| match &self.node {
            Some(node) if name.trim().parse::<u32>().is_ok() => format!("{node}:{}", name.trim()),
            _ => name.clone(),
        };
        find_gpus(&self.gpu.iter().map(with_node).collect::<Vec<_>>(), site)
    }
}

/// Looks up GPUs, each by its node and number, its number alone, or its UUID.
pub fn find_gpus(names: &[String], site: &Site) -> Result<Vec<GpuId>, Failure> {
    names.iter().map(|name| site.find_gpu(name).map(|gpu| gpu.id.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_keeps_the_day_or_the_hours_that_it_does_not_name() {
        // It is Wednesday 24 March 2027 at 10:30, and the booking is on Thursday.
        let wall = timespec::wall_clock("Europe/Zurich", Time(1_805_880_600_000));
        let at = |text| timespec::parse_start(text, &wall).unwrap();
        let old = Period { from: at("thu 13:00"), until: at("thu 16:00") };
        for (typed, from, until) in [
            ("monday", "mon 13:00", "mon 16:00"),
            ("today", "13:00", "16:00"),
            ("9:00", "thu 9:00", "thu 12:00"),
            ("2-6pm", "thu 14:00", "thu 18:00"),
            ("fri..fri", "fri 0:00", "sat 0:00"),
        ] {
            let flags = PeriodFlags { when: vec![typed.into()], ..PeriodFlags::default() };
            assert_eq!(
                flags.changed(old, &wall).unwrap(),
                Period { from: at(from), until: at(until) },
                "{typed}"
            );
        }
    }
}
