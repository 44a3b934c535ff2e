//! Implements `rota bookings env`, which prints the variables that show a login its booked GPUs.

use clap::{Args, ValueEnum};
use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output};
use model::text::join;
use model::{Gpu, Kind, LoginGpus};

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Sh,
    Fish,
    Csh,
}

/// The arguments of `rota bookings env`.
#[derive(Args)]
pub struct Env {
    /// The shell to print the commands for
    #[arg(long, default_value = "sh")]
    shell: Shell,
    /// Use this in a login script such as ~/.profile. The command then prints nothing if Rota does not answer
    /// or this machine has no GPU
    #[arg(long)]
    login: bool,
    /// Identify GPUs by UUID, an id that never changes. CUDA numbers only the GPUs that you can access, so a
    /// GPU's number can change when you gain or lose access to another GPU
    #[arg(long, conflicts_with = "numbers")]
    uuids: bool,
    /// Identify GPUs by number (0, 1). Use this if your program, such as vLLM, does not accept UUIDs. The
    /// numbers can change (see --uuids), so set the variables again just before you start the program
    /// [default: numbers, or UUIDs on a machine where other people's jobs can change the numbers]
    #[arg(long)]
    numbers: bool,
}

impl Env {
    pub fn run(self) -> Status {
        // A job already has the right variables.
        if cli_core::environment::is_in_a_job() {
            return Ok(0);
        }
        let CliContext { cluster, wall, .. } = match CliContext::open() {
            Err(failure) if self.login && matches!(failure.kind, Kind::Unreachable | Kind::Denied) => {
                return Ok(0);
            }
            context => context?,
        };
        let cluster = views::machines::this_machine(&cluster);
        let me = protocol::socket::own_uid();
        let gpus = &cluster.site.node.gpus;
        if self.login && gpus.is_empty() {
            return Ok(0);
        }
        let login = LoginGpus::of(me, &cluster);
        let numbers: Vec<u32> = login.usable.iter().map(|gpu| gpu.index).collect();
        let variables = if self.uuids || (login.has_unstable_numbers && !self.numbers) {
            login.access().variables_by_uuid(&numbers)
        } else {
            login.access().variables(&numbers)
        };
        for (name, value) in variables {
            let value = shlex::try_quote(&value).unwrap_or_default();
            output::line(match self.shell {
                Shell::Sh => format!("export {name}={value}"),
                Shell::Fish => format!("set -gx {name} {value};"),
                Shell::Csh => format!("setenv {name} {value};"),
            });
        }

        let held =
            cluster.bookings.iter().filter(|booking| booking.holder.includes(me) && !booking.gpus.is_empty());
        let held = join(
            held.map(|booking| {
                format!("{} until {}", booking.describe_resources(), wall.format_time(booking.period.until))
            }),
            ", and ",
        );
        let message = match (login.are_booked, login.usable.is_empty()) {
            (true, _) => format!("you have booked {held}"),
            (false, true) if !cluster.site.node.opens_bookings_to_logins() => {
                "GPUs here can be used only in jobs, so CUDA will see no GPU in this shell; run `rota shell` \
                 to start an interactive job"
                    .into()
            }
            (false, false) => {
                format!(
                    "you have not booked a GPU, but you can use {} until someone books it",
                    model::text::gpus(&numbers)
                )
            }
            (false, true) => {
                "you have not booked a GPU, so CUDA will see no GPU in this shell; to get a GPU, run `rota \
                 book`"
                    .into()
            }
        };
        output::message(PROGRAM_NAME, message);
        let is_mine = |gpu: &&Gpu| cluster.booking(gpu).is_some_and(|booking| booking.holder.includes(me));
        output::warn(PROGRAM_NAME, gpus.iter().filter(is_mine).filter_map(|gpu| cluster.outage(gpu)));
        if !login.closed.is_empty() {
            let all = gpus.len();
            let shown = match login.open.len() {
                0 => format!("none of the {all} GPUs, because you do not have access to them"),
                open => {
                    format!("only {open} of the {all} GPUs, because you do not have access to the others")
                }
            };
            output::message(
                PROGRAM_NAME,
                format_args!("nvidia-smi shows {shown}; run `rota status` to see all GPUs"),
            );
        }
        Ok(0)
    }
}
