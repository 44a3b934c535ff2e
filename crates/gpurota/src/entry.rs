//! Where the C library calls the program, in place of Rust's own start-up.
//!
//! That reads `/proc/self/maps` so that a stack overflow can be named as one, which is a twentieth of a whole `sbatch`.
//! An overflow still ends the process, by SIGSEGV. The rest of what it does is done here.

use std::ffi::{c_char, c_int};

const PANICKED: u8 = 101;

#[unsafe(no_mangle)]
extern "C" fn main(_: c_int, _: *const *const c_char) -> c_int {
    (0..=2).for_each(fill_if_closed);
    // SAFETY: ignoring a signal involves no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // Unlike returning, this flushes standard output.
    std::process::exit(std::panic::catch_unwind(crate::run).unwrap_or(PANICKED).into())
}

/// Otherwise the store or a socket would get that number, and with it what is printed.
fn fill_if_closed(stream: c_int) {
    // SAFETY: the path ends with a NUL, and nothing owns the descriptor that is opened.
    let is_open = unsafe {
        libc::fcntl(stream, libc::F_GETFD) != -1 || libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) == stream
    };
    if !is_open {
        std::process::abort();
    }
}
