//! Tests that the explanation of a wait names what really holds the job back.

use gpurota_scheduler::OutsideProcess;
use model::*;

use crate::lab::{Lab, gpu_request, member};
use crate::placement::why;

#[test]
fn only_a_job_that_competes_and_starts_first_is_named_as_ahead() {
    let mut lab = Lab::new().in_order_of_submission();
    lab.submit("ada", gpu_request(2, &["a100"], 1));
    lab.submit("ada", gpu_request(2, &["titanx"], 5));
    lab.submit("bob", gpu_request(2, &["a100"], 1));
    let other_type = lab.submit("cyd", gpu_request(2, &["titanx"], 1));
    assert_eq!(lab.pass().waits[&other_type].reason, Reason::Lacks(Shortage::Gpus { needed: 2, free: 0 }));
    assert!(!why(&mut lab).lines.concat().contains("Ahead"));

    let last = lab.submit("dee", gpu_request(1, &["titanx"], 1));
    assert_eq!(lab.pass().waits[&last].reason, Reason::Priority(Some(other_type)));
    let lines = why(&mut lab).lines.concat();
    assert!(lines.contains("Ahead of it in the queue: cyd's job 3") && !lines.contains("bob"), "{lines}");
}

#[test]
fn memory_is_named_if_it_decides_the_start() {
    let with_memory =
        |gib, request| ResourceRequest { memory: Some(MemoryRequest::Total(Memory::gib(gib))), ..request };
    let mut lab = Lab::new().in_order_of_submission();
    lab.submit("ada", with_memory(1, gpu_request(2, &["a100"], 1)));
    lab.submit("ada", with_memory(60, gpu_request(2, &["titanx"], 20)));
    lab.submit("bob", with_memory(5, gpu_request(1, &[], 1)));
    lab.pass();
    let lines = why(&mut lab).lines.concat();
    assert!(lines.contains("this job must wait longer for its 5G of memory."), "{lines}");
}

#[test]
fn a_busy_gpu_of_another_type_is_not_called_free() {
    let mut lab = Lab::new();
    let stray = OutsideProcess::new(GpuId("GPU-2".into()), member("cyd"), Memory(0));
    lab.observation.outside_processes.push(stray);
    lab.submit("ada", gpu_request(2, &["a100"], 1));
    lab.pass();
    lab.submit("bob", gpu_request(1, &["a100"], 1));
    lab.pass();
    let lines = why(&mut lab).lines.concat();
    assert!(
        lines.contains("GPU 3 looks free, but the job did not ask") && !lines.contains("GPU 2"),
        "{lines}"
    );
}
