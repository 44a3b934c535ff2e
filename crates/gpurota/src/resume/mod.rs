//! The parts of `--resume` that no supervisor plays.

mod lightning;
#[cfg(target_os = "linux")]
pub mod on_slurm;

pub use self::lightning::add_lightning_support;
