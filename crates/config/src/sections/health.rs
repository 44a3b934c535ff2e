//! The section `[health]`: the site's scripts, and what takes a GPU out of service.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use linux::script::Script;
use model::{Failure, Span};
use serde::Deserialize;
use toml::Spanned;

use crate::document::Document;
use crate::values::TimeSpan;

/// The XID errors after which NVIDIA asks for a reset of the GPU or of the machine. Most other XID errors are
/// a program's own fault.
const FATAL_XIDS: [u64; 16] = [46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HealthConfig {
    prolog: Option<Spanned<PathBuf>>,
    epilog: Option<Spanned<PathBuf>>,
    check: Option<Spanned<PathBuf>>,
    check_every: Option<TimeSpan>,
    script_time: Option<TimeSpan>,
    start_within: Option<TimeSpan>,
    unkillable_after: Option<TimeSpan>,
    fatal_xids: Option<Vec<u64>>,
}

/// The site's scripts, and the limits beyond which something counts as broken.
#[derive(Clone, Debug)]
pub struct HealthSettings {
    pub prolog: Option<Script>,
    pub epilog: Option<Script>,
    /// The script that checks the machine's health every `check_every`.
    pub check: Option<Script>,
    pub check_every: Span,
    /// The longest that a job may take to start.
    pub start_within: Span,
    /// How long a killed process may remain before it counts as unkillable.
    pub unkillable_after: Span,
    pub fatal_xids: Vec<u64>,
}

impl HealthConfig {
    pub fn settings(&self, document: &Document) -> Result<HealthSettings, Failure> {
        let or_minutes =
            |given: Option<TimeSpan>, default| given.map_or(Span::minutes(default), |length| length.0);
        let script = |given: &Spanned<PathBuf>| {
            let path = document.resolve(given.get_ref());
            if !path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0) {
                return Err(document.refuse(
                    given.span(),
                    format!("{} is not an executable file", path.display()),
                    "check the path, and run `chmod +x` on the file",
                ));
            }
            match Script::unsafe_part(&path) {
                None => Ok(Script { path, time_limit: or_minutes(self.script_time, 1) }),
                Some(spot) => Err(document.refuse(
                    given.span(),
                    format!(
                        "this script runs as root, but a user other than root can change {}",
                        spot.display()
                    ),
                    "move the script to a folder where only root can write, such as /etc/rota",
                )),
            }
        };
        Ok(HealthSettings {
            prolog: self.prolog.as_ref().map(script).transpose()?,
            epilog: self.epilog.as_ref().map(script).transpose()?,
            check: self.check.as_ref().map(script).transpose()?,
            check_every: or_minutes(self.check_every, 5),
            start_within: or_minutes(self.start_within, 10),
            unkillable_after: or_minutes(self.unkillable_after, 2),
            fatal_xids: self.fatal_xids.clone().unwrap_or(FATAL_XIDS.into()),
        })
    }
}
