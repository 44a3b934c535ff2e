//! Choosing which of the discovered GPUs are scheduled, and which are left out because they are only for
//! displays.

use std::fmt;

use model::{Gpu, Memory};

/// A card with at most this much memory is taken for a display card. No current card for computing has so
/// little.
const DISPLAY_CARD_MEMORY: Memory = Memory::gib(4);
/// The display cards that are also sold with more than [`DISPLAY_CARD_MEMORY`].
const DISPLAY_CARD_TYPES: [&str; 2] = ["t1000", "a1000"];

/// A GPU that was found but is not scheduled, with the reason.
#[derive(Clone, Debug)]
pub struct LeftOut {
    pub gpu: Gpu,
    pub reason: &'static str,
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Gpu { model, hardware, .. } = &self.gpu;
        match &hardware.pci_address {
            Some(address) => write!(f, "{model} at {address}: {}", self.reason),
            None => write!(f, "{model}: {}", self.reason),
        }
    }
}

/// Returns the GPUs to schedule, with their indexes set, and those that are left out.
///
/// Built-in graphics and display cards are left out unless the machine has nothing better. The GPUs that were
/// `known` before count too, so that a lesser GPU does not take their place while their driver fails.
pub fn select_for_scheduling(found: &[Gpu], known: &[Gpu]) -> (Vec<Gpu>, Vec<LeftOut>) {
    let missing = known.iter().filter(|known| found.iter().all(|gpu| gpu.id != known.id));
    let best = found.iter().chain(missing).map(Class::of).max();
    let mut kept = Vec::new();
    let mut left_out = Vec::new();
    for gpu in found.iter().cloned() {
        match Class::of(&gpu) {
            class if Some(class) == best => kept.push(Gpu { index: kept.len() as u32, ..gpu }),
            Class::BuiltIn => {
                left_out.push(LeftOut { gpu: unnumbered(gpu), reason: "it is built into the CPU" })
            }
            _ => left_out.push(LeftOut {
                gpu: unnumbered(gpu),
                reason: "it is a small GPU that is meant for monitors",
            }),
        }
    }
    (kept, left_out)
}

fn unnumbered(gpu: Gpu) -> Gpu {
    Gpu { index: u32::MAX, ..gpu }
}

/// How well a GPU is suited to computing, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    BuiltIn,
    ForMonitors,
    ForWork,
}

impl Class {
    fn of(gpu: &Gpu) -> Self {
        let is_small = gpu.memory.is_some_and(|memory| memory <= DISPLAY_CARD_MEMORY);
        if gpu.hardware.uses_system_memory {
            Self::BuiltIn
        } else if !gpu.hardware.is_slice && (is_small || DISPLAY_CARD_TYPES.contains(&gpu.kind.as_str())) {
            Self::ForMonitors
        } else {
            Self::ForWork
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(cards: &[(&str, u64)]) -> Vec<String> {
        let card = |(kind, gib): &(&str, u64)| {
            let mut gpu = crate::gpus::simulated(7).remove(0);
            gpu.kind = kind.to_string();
            gpu.memory = Some(Memory::gib(*gib));
            gpu.hardware.uses_system_memory = kind.starts_with("gfx");
            gpu.hardware.is_slice = kind.contains('_');
            gpu
        };
        let (kept, _) = select_for_scheduling(&cards.iter().map(card).collect::<Vec<_>>(), &[]);
        kept.iter().map(|gpu| format!("{} {}", gpu.index, gpu.kind)).collect()
    }

    #[test]
    fn lesser_cards_are_left_out_only_beside_better_ones() {
        assert_eq!(kept(&[("t400", 4), ("h100", 80), ("t1000", 8), ("gfx1036", 32)]), ["0 h100"]);
        assert_eq!(kept(&[("gtx1650", 4), ("gfx90c", 8)]), ["0 gtx1650"]);
        assert_eq!(kept(&[("gfx1151", 96)]), ["0 gfx1151"]);
        assert_eq!(kept(&[("rtx2080", 8), ("a100", 80), ("a30_1g.4gb", 4)]).len(), 3);
    }
}
