//! Implements `rota admin guard` and `rota admin strays`.

use std::collections::BTreeMap;

use cli_core::context::CliContext;
use cli_core::{PROGRAM_NAME, Status, output, users};
use model::{Eviction, Gpu, GpuProcess, GuardView, Span, Stray};
use views::json;
use views::words;

/// Describes what would happen to a process under the mode `fence`, and under the mode `evict`.
fn consequences(gpu: &Gpu, process: &GpuProcess, guard: &GuardView) -> [&'static str; 2] {
    let is_fenced_out = guard.would_fence_out(process, gpu.index);
    let under_fence = if is_fenced_out { "keeps running, but can't be started again" } else { "left alone" };
    let under_evict = match guard.would_evict(process) {
        Eviction::Never => "left alone",
        Eviction::OnlyReported => "only reported",
        Eviction::OnceBooked => "ended once the GPU is booked",
        Eviction::Always => "ended",
    };
    [under_fence, under_evict]
}

/// Lists every process on a GPU, with what the guard's stricter modes would do to it.
pub fn processes(CliContext { cluster, wall, .. }: &CliContext, json: bool) -> Status {
    let machines = cluster.per_node();
    let all: Vec<(&Gpu, &GpuProcess, &GuardView)> = views::machines::gpus(&machines)
        .flat_map(|(machine, gpu)| {
            machine.guard.processes(&gpu.id).iter().map(move |process| (gpu, process, &machine.guard))
        })
        .collect();
    if json {
        let record = |(gpu, process, guard): &(&Gpu, &GpuProcess, &GuardView)| {
            let [fence, evict] = consequences(gpu, process, guard);
            json::GuardedProcess {
                node: gpu.node.as_ref().unwrap_or(&cluster.site.node.name).clone(),
                gpu: gpu.index,
                process: json::Process::from(*process),
                under_fence: fence,
                under_evict: evict,
            }
        };
        output::json(&all.iter().map(record).collect::<Vec<_>>());
        return Ok(0);
    }
    let row = |(gpu, process, guard): &(&Gpu, &GpuProcess, &GuardView)| {
        let [fence, evict] = consequences(gpu, process, guard);
        let evict = process.evict_at.map_or(evict.into(), |at| format!("ended at {}", wall.format_time(at)));
        let who = [
            cluster.site.gpu_label(gpu),
            process.pid.to_string(),
            process.owner.name.clone(),
            process.right.to_string(),
        ];
        who.into_iter()
            .chain([words::or_unknown(process.gpu_memory), fence.into(), evict, words::command(process)])
            .collect()
    };
    let table = output::table_with_heading(
        ["GPU", "PID", "USER", "RIGHT", "MEMORY", "UNDER FENCE", "UNDER EVICT", "COMMAND"],
        all.iter().map(row),
    );
    output::data(
        if all.is_empty() { "No process is on a GPU.\n".into() } else { table }
            + "\n"
            + &views::machines::describe_grouped(&machines, views::status::describe_guard).join("\n")
            + "\n",
    );
    Ok(0)
}

/// Lists the strays that were seen within `since`, grouped by their owners.
pub fn strays(context: &mut CliContext, user: Option<String>, since: Span, json: bool) -> Status {
    let mut strays = context.client.strays(users::uids(user.as_slice())?.pop(), context.wall.now - since)?;
    strays.sort_by(|a, b| (&a.process.owner.name, a.first_seen).cmp(&(&b.process.owner.name, b.first_seen)));
    if json {
        output::json(&strays.iter().map(json::Stray::from).collect::<Vec<_>>());
        return Ok(0);
    }
    let mut people = BTreeMap::<&str, Vec<&Stray>>::new();
    for stray in strays.iter() {
        people.entry(&stray.process.owner.name).or_default().push(stray);
    }
    for (name, strays) in &people {
        let length = |stray: &Stray| stray.last_seen.since(stray.first_seen);
        let total = strays.iter().fold(Span::ZERO, |sum, stray| sum + length(stray));
        let row = |stray: &&Stray| {
            let when = [
                context.wall.format_time(stray.first_seen),
                length(stray).roughly().to_string(),
                if context.cluster.site.has_many_nodes() {
                    format!("{}:{}", stray.node, stray.gpu)
                } else {
                    stray.gpu.to_string()
                },
                stray.process.pid.to_string(),
            ];
            let outcome = [
                stray.displaced.clone().unwrap_or("-".into()),
                if stray.evicted { "yes" } else { "no" }.into(),
            ];
            when.into_iter()
                .chain([words::or_unknown(stray.process.gpu_memory)])
                .chain(outcome)
                .chain([words::command(&stray.process)])
                .collect()
        };
        let table = output::table_with_heading(
            ["FIRST SEEN", "FOR", "GPU", "PID", "MEMORY", "IT BLOCKED", "EVICTED", "COMMAND"],
            strays.iter().map(row),
        );
        output::line(format_args!(
            "{}: {}, {} in total\n{table}",
            model::text::printable(name),
            format_args!(
                "{} stray {}",
                strays.len(),
                if strays.len() == 1 { "process" } else { "processes" }
            ),
            total.roughly()
        ));
    }
    if people.is_empty() {
        output::message(PROGRAM_NAME, format_args!("no stray processes in the last {since}"));
    }
    Ok(0)
}
