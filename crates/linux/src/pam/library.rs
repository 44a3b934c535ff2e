//! Calling Linux-PAM's account check. The library is loaded at run time, so that Rota builds and runs without
//! it.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use model::{Failure, Kind, OrFail};

// From <security/_pam_types.h>.
const PAM_SUCCESS: c_int = 0;
const PAM_PERM_DENIED: c_int = 6;
const PAM_AUTH_ERR: c_int = 7;
const PAM_USER_UNKNOWN: c_int = 10;
const PAM_NEW_AUTHTOK_REQD: c_int = 12;
const PAM_ACCT_EXPIRED: c_int = 13;
const PAM_CONV_ERR: c_int = 19;
const PAM_AUTHTOK_EXPIRED: c_int = 27;
const PAM_TTY: c_int = 3;
const PAM_RHOST: c_int = 4;
const PAM_SILENT: c_int = 0x8000;

type Handle = *mut c_void;
type Start = unsafe extern "C" fn(*const c_char, *const c_char, &Conversation, &mut Handle) -> c_int;
type StartInFolder =
    unsafe extern "C" fn(*const c_char, *const c_char, &Conversation, *const c_char, &mut Handle) -> c_int;
type SetItem = unsafe extern "C" fn(Handle, c_int, *const c_char) -> c_int;
type WithNumber = unsafe extern "C" fn(Handle, c_int) -> c_int;
type Describe = unsafe extern "C" fn(Handle, c_int) -> *const c_char;

/// PAM's `struct pam_conv`.
#[repr(C)]
struct Conversation {
    converse: extern "C" fn(c_int, *const c_void, *mut c_void, *mut c_void) -> c_int,
    data: *mut c_void,
}

/// Fails every question that a module asks, because nobody is there to answer.
extern "C" fn decline(_: c_int, _: *const c_void, _: *mut c_void, _: *mut c_void) -> c_int {
    PAM_CONV_ERR
}

/// Runs the account check as sshd would for a login from this machine. The rules are read from `folder`, or
/// else from the system's folder.
pub(super) fn is_account_valid(service: &str, folder: Option<&Path>, user: &str) -> Result<bool, Failure> {
    let action = || "load PAM";
    let text = |bytes: &[u8]| CString::new(bytes).or_cannot(|| "pass a name to PAM");
    let service = text(service.as_bytes())?;
    let user = text(user.as_bytes())?;
    let folder = folder.map(|folder| text(folder.as_os_str().as_bytes())).transpose()?;
    let conversation = Conversation { converse: decline, data: ptr::null_mut() };
    let mut handle: Handle = ptr::null_mut();

    // SAFETY: each function has the type that <security/pam_appl.h> declares. The library, the strings and
    // the conversation outlive the handle, which is used only between a successful start and its end.
    let (status, meaning) = unsafe {
        // Some modules expect the program to have the library's symbols.
        let pam = Library::open(Some("libpam.so.0"), RTLD_NOW | RTLD_GLOBAL).or_cannot(action)?;
        let set_item = pam.get::<SetItem>(b"pam_set_item").or_cannot(action)?;
        let check = pam.get::<WithNumber>(b"pam_acct_mgmt").or_cannot(action)?;
        let end = pam.get::<WithNumber>(b"pam_end").or_cannot(action)?;
        let describe = pam.get::<Describe>(b"pam_strerror").or_cannot(action)?;
        let started = match &folder {
            Some(folder) => {
                let start = pam.get::<StartInFolder>(b"pam_start_confdir");
                let start = start.or_cannot(|| "use this version of PAM, which is older than 1.4")?;
                start(service.as_ptr(), user.as_ptr(), &conversation, folder.as_ptr(), &mut handle)
            }
            None => {
                let start = pam.get::<Start>(b"pam_start").or_cannot(action)?;
                start(service.as_ptr(), user.as_ptr(), &conversation, &mut handle)
            }
        };
        let mut status = started;
        for (item, value) in [(PAM_RHOST, c"localhost"), (PAM_TTY, c"ssh")] {
            if status == PAM_SUCCESS {
                status = set_item(handle, item, value.as_ptr());
            }
        }
        if status == PAM_SUCCESS {
            status = check(handle, PAM_SILENT);
        }
        let meaning = CStr::from_ptr(describe(handle, status)).to_string_lossy().into_owned();
        if started == PAM_SUCCESS {
            end(handle, status);
        }
        (status, meaning)
    };

    match status {
        // Someone whose password is due for a change can still log in, and the portal uses no password.
        PAM_SUCCESS | PAM_NEW_AUTHTOK_REQD => Ok(true),
        PAM_PERM_DENIED | PAM_AUTH_ERR | PAM_USER_UNKNOWN | PAM_ACCT_EXPIRED | PAM_AUTHTOK_EXPIRED => {
            Ok(false)
        }
        _ => Err(Failure::new(Kind::System, format!("PAM says: {meaning}"))),
    }
}
