//! Errors on a GPU during a job, and how they are worded for the job's owner.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Memory, Time};

/// An error that happened on one of a job's GPUs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    /// When the error first happened.
    #[serde(rename = "at")]
    pub at: Time,
    /// The GPU's name as people type it: "0", or "node2:0" on another machine.
    #[serde(rename = "gpu")]
    pub gpu: String,
    #[serde(rename = "kind")]
    pub kind: IncidentKind,
}

/// What went wrong on the GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IncidentKind {
    /// A program caused an error. On a shared GPU, the driver does not say which job's program it was.
    #[serde(rename = "program_xid")]
    ProgramXid {
        #[serde(rename = "number")]
        number: u64,
        #[serde(rename = "is_shared")]
        is_shared: bool,
    },
    /// An error took the GPU out of service.
    #[serde(rename = "fatal_xid")]
    FatalXid {
        #[serde(rename = "number")]
        number: u64,
    },
    /// The GPU uses the machine's memory, and the job took more of that than it had requested.
    #[serde(rename = "out_of_memory")]
    OutOfMemory {
        #[serde(rename = "limit")]
        limit: Memory,
    },
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu = &self.gpu;
        match self.kind {
            IncidentKind::ProgramXid { number, is_shared } => {
                write!(f, "GPU {gpu} reported XID {number}{}.", meaning(number))?;
                f.write_str(if is_shared { " Another job on the same GPU may have caused it." } else { "" })
            }
            IncidentKind::FatalXid { number } => write!(
                f,
                "GPU {gpu} reported XID {number}. This is a fault of the GPU, not of the job. If the job \
                 fails, run it again."
            ),
            IncidentKind::OutOfMemory { limit } => write!(
                f,
                "GPU {gpu} uses the machine's main memory. Including that memory, the job used more than its \
                 limit of {limit}, so its largest process on the GPU was killed. Ask for more memory with \
                 --mem."
            ),
        }
    }
}

/// Returns the meaning of an XID that programs often meet, worded to follow the number in a sentence.
fn meaning(xid: u64) -> &'static str {
    match xid {
        13 => {
            ": a GPU kernel did something illegal, such as reading past the end of an array. Run the program \
             under compute-sanitizer to find the bug"
        }
        31 => {
            ": a GPU kernel used an invalid memory address. Run the program under compute-sanitizer to find \
             the bug"
        }
        43 => ": the GPU stopped the program after an error in the program, such as a failed assertion",
        45 => {
            ": the driver stopped the program's work on the GPU, because of an earlier error or because the \
             program was killed"
        }
        63 => ": the GPU has stopped using a faulty part of its memory",
        94 => ": a GPU memory error affected only this program. Run the program again",
        109 => ": a GPU kernel timed out in a context switch",
        _ => "",
    }
}
