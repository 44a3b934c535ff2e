//! Initialising CUDA, as every job that uses a GPU does first.

use std::ffi::{c_int, c_uint};
use std::mem::ManuallyDrop;

use libloading::Library;

const LIBRARY: &str = "libcuda.so.1";

// The values of `CUresult` in cuda.h.
const CUDA_SUCCESS: c_int = 0;
const CUDA_ERROR_STUB_LIBRARY: c_int = 34;
const CUDA_ERROR_NO_DEVICE: c_int = 100;
const CUDA_ERROR_SYSTEM_NOT_READY: c_int = 802;
const CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: c_int = 803;
const CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: c_int = 804;

/// Loads the library and calls `cuInit`. That makes no context, so it takes no memory on a GPU. An error says
/// what to try. The library is never unloaded, because the calling process soon exits.
pub(in crate::gpus) fn start() -> Result<ManuallyDrop<Library>, String> {
    let missing = |_| format!("{LIBRARY} can't be loaded; install it from the driver's packages");
    // SAFETY: loading runs only the library's own start-up.
    let library = ManuallyDrop::new(unsafe { Library::new(LIBRARY) }.map_err(missing)?);
    // SAFETY: this is how cuda.h declares the function.
    let status =
        unsafe { library.get::<unsafe extern "C" fn(c_uint) -> c_int>(b"cuInit").map_err(missing)?(0) };
    let meaning = match status {
        CUDA_SUCCESS => return Ok(library),
        CUDA_ERROR_STUB_LIBRARY => {
            "the libcuda that was loaded is only the CUDA toolkit's stub; remove its folder from the library \
             path"
        }
        CUDA_ERROR_NO_DEVICE => "CUDA finds no GPU; check whether nvidia-smi finds any",
        CUDA_ERROR_SYSTEM_NOT_READY => {
            "the NVLink fabric is not ready; run `systemctl status nvidia-fabricmanager` to see why"
        }
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH | CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "libcuda does not match the kernel's driver; finish the driver upgrade, or reboot"
        }
        _ => "run `dmesg` to look for errors, and try reloading the kernel module nvidia_uvm",
    };
    Err(format!("error {status}: {meaning}"))
}
