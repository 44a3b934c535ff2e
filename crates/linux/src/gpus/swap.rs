//! Moving a process's GPU memory to main memory and back, with the checkpoint calls of NVIDIA's driver.
//!
//! Every function here loads the driver's library and can hang, so call it only in a child process that has a
//! deadline. The target process does the copying in a thread of its own, so it must not be frozen meanwhile.

use std::ffi::{c_int, c_uint, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use libloading::Library;
use serde::{Deserialize, Serialize};

use super::nvidia::cuda;
use crate::processes::Status;

// The values of `CUprocessState` in cuda.h.
const RUNNING: c_int = 0;
const LOCKED: c_int = 1;
const CHECKPOINTED: c_int = 2;

/// How long the process may take to finish the work that it has given its GPU.
const LOCK_TIMEOUT_MS: c_uint = 20_000;
/// How long a process may take to exit after the driver has let go of it.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
/// The number of 32-bit words that the test keeps on the GPU, which is 64 MiB.
const TEST_WORDS: u32 = 16 << 20;

/// The arguments of each checkpoint call, which are 64 bytes long. Only those of the lock have a field that
/// Rota sets.
#[repr(C)]
#[derive(Default)]
struct Arguments {
    timeout_ms: c_uint,
    unused: [c_uint; 1],
    reserved: [u64; 7],
}

/// Why a process's GPU memory was not swapped out.
#[derive(Debug, Serialize, Deserialize)]
pub struct NotSwapped {
    pub cause: String,
    /// Whether the process may be locked, so that it needs [`swap_in`] to go on.
    pub needs_swap_in: bool,
}

/// The driver's library, after CUDA has been started.
struct Driver(ManuallyDrop<Library>);

/// Calls the driver's function of this name with these arguments, and turns its status into a result.
macro_rules! call {
    ($driver:expr, $name:expr, $($argument:expr => $type:ty),*) => {{
        let name: &str = $name;
        // SAFETY: each use gives the types with which cuda.h declares the function, and pointers that are
        // valid for what it reads or writes.
        let status = unsafe {
            let function = $driver.0.get::<unsafe extern "C" fn($($type),*) -> c_int>(name.as_bytes());
            function.map(|function| function($($argument),*))
        };
        match status {
            Ok(0) => Ok(()),
            Ok(status) => Err(format!("{name} failed with error {status}")),
            Err(_) => Err(format!("the driver does not have {name}, which needs driver version 570 or \
                newer")),
        }
    }};
}

impl Driver {
    fn start() -> Result<Self, String> {
        cuda::start().map(Self)
    }

    /// Makes one of the four checkpoint calls.
    fn act(&self, action: &str, pid: i32, mut arguments: Arguments) -> Result<(), String> {
        call!(self, &format!("cuCheckpointProcess{action}"), pid => c_int, &mut arguments => *mut Arguments)
    }

    fn state(&self, pid: i32) -> Result<c_int, String> {
        let mut state = RUNNING;
        call!(self, "cuCheckpointProcessGetState", pid => c_int, &mut state => *mut c_int).map(|()| state)
    }
}

/// Locks the process out of its GPU, and moves its GPU memory into its main memory.
pub fn swap_out(pid: i32) -> Result<(), NotSwapped> {
    let untouched = |cause| NotSwapped { cause, needs_swap_in: false };
    let driver = Driver::start().map_err(untouched)?;
    driver.state(pid).map_err(untouched)?;
    let locked = driver.act("Lock", pid, Arguments { timeout_ms: LOCK_TIMEOUT_MS, ..Arguments::default() });
    locked
        .and_then(|()| driver.act("Checkpoint", pid, Arguments::default()))
        .map_err(|cause| NotSwapped { cause, needs_swap_in: true })
}

/// Undoes as much of [`swap_out`] as has happened.
///
/// A process can end at any moment, and the driver then refuses every call about it. That is no failure,
/// since nothing is left that needs the memory.
pub fn swap_in(pid: i32) -> Result<(), String> {
    restore(pid).or_else(|cause| if ends_within(pid, EXIT_TIMEOUT) { Ok(()) } else { Err(cause) })
}

fn ends_within(pid: i32, timeout: Duration) -> bool {
    let deadline = Instant::now() + timeout;
    while Status::of(pid).is_some() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

fn restore(pid: i32) -> Result<(), String> {
    // For a process that has ended, even starting the driver is a needless risk of a hang.
    if Status::of(pid).is_none() {
        return Ok(());
    }
    let driver = Driver::start()?;
    match driver.state(pid)? {
        RUNNING => return Ok(()),
        LOCKED => {}
        CHECKPOINTED => driver.act("Restore", pid, Arguments::default())?,
        _ => return Err("the driver says that the process has failed".into()),
    }
    driver.act("Unlock", pid, Arguments::default())
}

/// Puts data on this process's first GPU, calls `wait`, and then checks that the data is still there.
pub fn hold_test_data(wait: impl FnOnce()) -> Result<(), String> {
    let driver = Driver::start()?;
    let mut device = 0;
    let mut context = null_mut();
    call!(driver, "cuDeviceGet", &mut device => *mut c_int, 0 => c_int)?;
    call!(driver, "cuDevicePrimaryCtxRetain", &mut context => *mut *mut c_void, device => c_int)?;
    call!(driver, "cuCtxSetCurrent", context => *mut c_void)?;

    // Multiplying by an odd number makes every word different.
    let word = |index: u32| index.wrapping_mul(2_654_435_761);
    let mut words: Vec<u32> = (0..TEST_WORDS).map(word).collect();
    let bytes = size_of_val(&words[..]);
    let mut address = 0;
    call!(driver, "cuMemAlloc_v2", &mut address => *mut u64, bytes => usize)?;
    call!(driver, "cuMemcpyHtoD_v2", address => u64, words.as_ptr() => *const u32, bytes => usize)?;
    words.fill(0);
    wait();
    call!(driver, "cuMemcpyDtoH_v2", words.as_mut_ptr() => *mut u32, address => u64, bytes => usize)?;
    let is_intact = words.into_iter().eq((0..TEST_WORDS).map(word));
    if is_intact { Ok(()) } else { Err("the data on the GPU has changed".into()) }
}
