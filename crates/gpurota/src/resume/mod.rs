//! The parts of `--resume` that run outside a supervisor: the Lightning plugin, and resuming on Slurm.

mod lightning;
#[cfg(target_os = "linux")]
pub mod on_slurm;

pub use self::lightning::add_lightning_support;
