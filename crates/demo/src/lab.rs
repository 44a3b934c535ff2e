//! What all parts of the simulation share.

use std::path::PathBuf;
use std::sync::Arc;

use model::{Failure, Gpu, GpuHardware, GpuId, Memory, Node, Vendor, WallClock};

use crate::people::People;
use crate::scenario::{Scenario, mistake};

pub struct Lab {
    pub scenario: Scenario,
    pub people: Arc<People>,
    /// The folder with the logs and the results of jobs.
    pub files: PathBuf,
    /// The site's clock at the moment when the demo first started.
    pub start: WallClock,
}

/// Returns the lab's GPUs, in the order in which the scenario numbers them.
pub fn simulated_gpus(scenario: &Scenario) -> Vec<Gpu> {
    let models = scenario.gpus.iter().flat_map(|model| std::iter::repeat_n(model, model.count));
    let gpus = (0..).zip(models).map(|(number, model)| {
        let id = gpu_id(number as usize);
        Gpu {
            node: None,
            // No runtime knows this UUID, so a real job on a simulated GPU cannot end up on a real GPU.
            uuid: Some(id.0.clone()),
            id,
            index: number,
            kind: format!("{}{}", Gpu::SIMULATED, model.kind),
            model: "Simulated GPU".into(),
            vendor: Vendor::Simulated,
            memory: Some(Memory::gib(model.gib)),
            ordinal: number,
            devices: Vec::new(),
            hardware: GpuHardware::default(),
            near_cores: Vec::new(),
            shards: 0,
        }
    });
    gpus.collect()
}

/// Returns the id of the GPU that has this number in the scenario.
pub fn gpu_id(number: usize) -> GpuId {
    GpuId(format!("{}{number}", Gpu::SIMULATED))
}

/// Returns the GPUs that have these numbers in the scenario.
pub fn numbered_gpus<'a>(node: &'a Node, numbers: &[usize]) -> Result<Vec<&'a Gpu>, Failure> {
    let find = |number: &usize| {
        node.gpu(&gpu_id(*number)).ok_or_else(|| mistake(format!("there is no GPU {number}")))
    };
    numbers.iter().map(find).collect()
}
