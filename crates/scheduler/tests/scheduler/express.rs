//! Tests the express lane's choices and its promises.

use gpurota_scheduler::{PausableJob, Submitter, explain};
use model::*;

use crate::lab::{Lab, MONDAY, draft, gpu_request, hours, person};

const CAN_FREEZE: PausableJob = PausableJob {
    memory: Memory(1024),
    free_gpu_memory: Some(Memory(8 * 1024)),
    only_process: None,
    can_save: false,
    was_frozen: false,
};
const CAN_SWAP: PausableJob =
    PausableJob { only_process: Some(CudaProcess { pid: 7, gpu_memory: Memory(4 * 1024) }), ..CAN_FREEZE };

/// Returns a lab in which ada has day-long jobs of these sizes on all four GPUs.
fn full_lab(sizes: &[u32], measured: PausableJob) -> Lab {
    let mut lab = Lab::new();
    lab.site.express = ExpressRules { is_enabled: true, allows_swap: true, ..ExpressRules::default() };
    for gpus in sizes {
        let id = lab.submit("ada", ResourceRequest { cpu_share: true, ..gpu_request(*gpus, &[], 24) });
        lab.job(id).spec_mut().resume = measured.can_save.then_some(Resume { max_restarts: 0 });
        lab.measure(id, measured);
        lab.pass();
    }
    lab
}

fn short(minutes: u64, gpu_memory_gib: Option<u64>) -> ResourceRequest {
    ResourceRequest {
        time: Some(TimeRequest::Limit(Span::minutes(minutes))),
        gpu_memory: gpu_memory_gib.map(Memory::gib),
        cpu_share: true,
        ..gpu_request(1, &[], 1)
    }
}

/// Returns each job that has a pause, with the method.
fn pauses(lab: &Lab) -> Vec<(u32, PauseMethod)> {
    lab.jobs.iter().filter_map(|job| Some((job.id.0, job.pause()?.method))).collect()
}

/// Runs the scheduler, lets the supervisors do what they were told, and runs it again.
fn settle(lab: &mut Lab) {
    lab.pass();
    let is_due = |job: &&Job| job.pause().is_some_and(|pause| pause.stage != PauseStage::Begun);
    for id in lab.jobs.iter().filter(is_due).map(|job| job.id).collect::<Vec<_>>() {
        lab.advance_pause(id);
    }
    lab.pass();
}

fn last_line_of_why(lab: &Lab, id: JobId) -> String {
    let snapshot = gpurota_scheduler::SchedulerState::snapshot(lab);
    let job = &lab.jobs[id.0 as usize];
    explain(&snapshot, &lab.calendar, &lab.waits, job, &Submitter::with_any_groups("bob"))
        .lines
        .pop()
        .unwrap()
}

#[test]
fn the_gentlest_way_that_fits_is_taken() {
    let every_way = PausableJob { can_save: true, ..CAN_SWAP };
    for (measured, gpu_memory, method) in [
        (every_way, Some(8), Some(PauseMethod::Freeze)),
        (every_way, Some(9), Some(PauseMethod::Swap)),
        (every_way, None, Some(PauseMethod::Swap)),
        (PausableJob { only_process: None, ..every_way }, None, Some(PauseMethod::Save)),
        (CAN_FREEZE, None, None),
    ] {
        let mut lab = full_lab(&[1; 4], measured);
        let id = lab.submit("bob", short(5, gpu_memory));
        lab.pass();
        assert_eq!(
            Vec::from_iter(pauses(&lab).into_iter().map(|(_, method)| method)),
            Vec::from_iter(method)
        );
        assert_eq!(lab.waits[&id].reason == Reason::MakingRoom, method.is_some());
        settle(&mut lab);
        assert_eq!(lab.job(id).express().is_some(), method.is_some());
    }
}

#[test]
fn a_paused_job_goes_on_when_its_card_is_clear_and_its_clock_has_stood_still() {
    let mut lab = full_lab(&[2, 1, 1], CAN_FREEZE);
    lab.now = MONDAY + Span::hours(1);
    let first = lab.submit("bob", short(30, Some(4)));
    settle(&mut lab);
    let [(long, _)] = pauses(&lab)[..] else { panic!("one job is paused") };
    let long = JobId(long);
    assert_eq!((lab.gpus_of(long).len(), lab.gpus_of(first)), (1, lab.gpus_of(long)));

    lab.now = lab.now + Span::minutes(10);
    lab.end(first);
    let second = lab.submit("cyd", short(5, Some(4)));
    lab.pass();
    assert_eq!(lab.gpus_of(second), lab.gpus_of(long), "the next short job takes the same room");
    lab.now = lab.now + Span::minutes(5);
    lab.end(second);
    settle(&mut lab);
    let now = lab.now;
    assert_eq!((lab.job(long).is_paused(), lab.job(long).elapsed(now)), (false, Span::hours(1)));
    assert_eq!(lab.job(long).ends_at(), Some(MONDAY + Span::hours(24) + Span::minutes(15)));
    let allocated =
        lab.jobs[long.0 as usize].usage_totals(&lab.site.node, &BookedTimes::default(), hours(0, 2), now)[0]
            .1
            .allocated;
    assert_eq!(Span(allocated), Span::hours(1));
}

#[test]
fn a_job_is_paused_for_an_hour_and_a_quarter_of_what_it_has_run() {
    let mut lab = full_lab(&[1; 4], CAN_FREEZE);
    let id = lab.submit("bob", short(119, Some(4)));
    lab.pass();
    assert_eq!(pauses(&lab), []);
    assert!(last_line_of_why(&lab, id).contains("With --time=45m, a longer job would be paused"));
    let alarm = lab.alarms.limits.unwrap();
    assert!(hours(3, 4).contains(alarm), "{alarm:?}");
    lab.pass_at(alarm);
    assert_eq!(pauses(&lab).len(), 1);
}

#[test]
fn some_jobs_are_never_paused() {
    let exemptions: [fn(&mut Lab); 5] = [
        |lab| lab.job(JobId(0)).spec_mut().no_pause = true,
        |lab| lab.job(JobId(0)).spec_mut().mode = JobMode::Interactive,
        |lab| lab.job(JobId(0)).spec_mut().purpose = Some(Purpose::App { own_network: false }),
        |lab| lab.job(JobId(0)).resources.time_limit = Span::hours(4),
        |lab| drop(lab.book(draft(person("ada"), &[0], hours(0, 2))).unwrap()),
    ];
    for exempt in exemptions {
        let mut lab = full_lab(&[4], CAN_FREEZE);
        exempt(&mut lab);
        lab.submit("bob", short(5, Some(4)));
        lab.pass();
        assert_eq!(pauses(&lab), []);
    }
}

#[test]
fn a_pause_delays_no_booking_and_no_maintenance() {
    for holder in [person("cyd"), Holder::Maintenance] {
        let mut lab = full_lab(&[4], CAN_FREEZE);
        let from = MONDAY + Span::hours(24) + Span::minutes(20);
        lab.book(draft(holder, &[0], Period { from, until: from + Span::hours(1) })).unwrap();
        let too_long = lab.submit("bob", short(30, Some(4)));
        lab.pass();
        assert_eq!(pauses(&lab), []);
        assert!(last_line_of_why(&lab, too_long).contains("a pause would delay a booking or maintenance"));
        lab.submit("bob", short(15, Some(4)));
        lab.pass();
        assert_eq!(pauses(&lab).len(), 1);
    }
}

#[test]
fn a_job_is_not_paused_while_its_owner_has_a_booking() {
    let mut lab = full_lab(&[3], CAN_FREEZE);
    let from = MONDAY + Span::minutes(30);
    lab.book(draft(person("ada"), &[3], Period { from, until: from + Span::hours(1) })).unwrap();
    lab.submit("bob", ResourceRequest { gpus: gpu_request(2, &[], 1).gpus, ..short(40, Some(4)) });
    lab.pass();
    assert_eq!(pauses(&lab), []);
    lab.submit("bob", ResourceRequest { gpus: gpu_request(2, &[], 1).gpus, ..short(10, Some(4)) });
    lab.pass();
    assert_eq!(pauses(&lab).len(), 1);
}

#[test]
fn a_short_job_does_not_delay_a_protected_job_that_is_ahead_of_it() {
    let mut lab = full_lab(&[4], CAN_FREEZE).in_order_of_submission();
    let protected = lab.submit("cyd", gpu_request(4, &[], 24));
    let promised = lab.pass().waits[&protected].expected_start;
    lab.now = MONDAY + lab.site.rules.protect_after;
    let id = lab.submit("bob", short(5, Some(4)));
    assert_eq!(lab.pass().waits[&protected].expected_start, promised);
    assert!(last_line_of_why(&lab, id).contains("whose start time is guaranteed"));
}

#[test]
fn a_job_that_saved_gets_its_cards_back_first_with_its_restarts_and_its_time() {
    let mut lab = full_lab(&[4], PausableJob { can_save: true, ..CAN_FREEZE });
    let long = JobId(0);
    let rival = lab.submit("cyd", gpu_request(2, &[], 24));
    lab.now = MONDAY + Span::hours(2);
    let id = lab.submit("bob", short(30, None));
    settle(&mut lab);
    assert!(lab.job(id).is_running() && lab.job(long).is_pending() && lab.job(rival).is_pending());
    lab.now = lab.now + Span::minutes(20);
    lab.end(id);
    lab.pass();
    let job = lab.job(long).clone();
    assert!(job.is_running() && lab.job(rival).is_pending());
    assert_eq!((job.restarts - job.reclaims, job.resources.time_limit), (0, Span::hours(22)));
}

#[test]
fn a_swap_needs_main_memory_for_what_is_on_the_card() {
    let process = Some(CudaProcess { pid: 7, gpu_memory: Memory::gib(12) });
    let mut lab = full_lab(&[1; 4], PausableJob { only_process: process, ..CAN_FREEZE });
    lab.submit("bob", short(5, None));
    lab.pass();
    assert_eq!(pauses(&lab), [], "13G would stay of a share of 14G, and 8G are idle");
    let memory = Some(MemoryRequest::Total(Memory::gib(9)));
    lab.submit("bob", ResourceRequest { memory, ..short(5, None) });
    lab.pass();
    assert_eq!(pauses(&lab).len(), 1);
}

#[test]
fn work_in_short_pieces_gets_only_its_owners_hours_in_the_lane() {
    let mut lab = full_lab(&[1; 4], CAN_FREEZE);
    lab.site.express.gpu_hours_per_day = 2;
    let pieces: Vec<JobId> = (0..20).map(|_| lab.submit("bob", short(30, Some(4)))).collect();
    for _ in 0..12 {
        settle(&mut lab);
        lab.now = lab.now + Span::minutes(30);
        for piece in &pieces {
            if lab.job(*piece).is_running() {
                lab.end(*piece);
            }
        }
    }
    let ran = pieces.iter().filter(|piece| lab.job(**piece).ending().is_some()).count();
    assert_eq!(ran, 5, "two hours at once, and half an hour that six hours earn back");
    let used = lab.pass().ranking.usage_by_user();
    assert!(used.iter().any(|usage| usage.user == "bob" && usage.gpu_seconds > 2.0 * 3600.0));
    let anothers = lab.submit("cyd", short(5, Some(4)));
    settle(&mut lab);
    settle(&mut lab);
    assert!(lab.job(anothers).is_running());
}

#[test]
fn short_jobs_without_a_gpu_share_half_of_the_cpus_that_nobody_asked_for() {
    let mut lab = full_lab(&[1; 4], CAN_FREEZE);
    let without_gpu = |hours| ResourceRequest {
        memory: Some(MemoryRequest::Total(Memory::gib(1))),
        ..gpu_request(0, &[], hours)
    };
    let long = lab.submit("bob", without_gpu(5));
    let ids: Vec<JobId> = (0..5).map(|_| lab.submit("bob", without_gpu(1))).collect();
    lab.pass();
    assert_eq!(ids.iter().filter(|id| lab.job(**id).is_running()).count(), 4);
    assert!(lab.job(long).is_pending() && pauses(&lab).is_empty());
}

#[test]
fn why_names_the_flags_that_would_put_a_job_in_the_lane() {
    let mut lab = full_lab(&[1; 4], CAN_FREEZE);
    lab.now = MONDAY + Span::hours(13);
    let id = lab.submit("bob", gpu_request(1, &[], 24));
    lab.pass();
    assert_eq!(
        last_line_of_why(&lab, id),
        "The express lane pauses a long job to run a short job, but only for jobs with a time limit of up to \
         4h. With --time=4h and --gpu-memory=8G (if that is enough GPU memory), a longer job would be paused \
         and this job would start now."
    );
}
