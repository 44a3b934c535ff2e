//! The keys `gpus` and `ignore` under `[node]`, applied to the GPUs that were discovered.

use std::path::PathBuf;

use linux::gpus::{self, Discovery, LeftOut};
use model::{DeviceNumber, Failure, Gpu, GpuHardware, GpuId, Vendor};
use serde::Deserialize;
use toml::Spanned;

use super::node::NodeConfig;
use crate::document::Document;
use crate::inventory::{Inventory, merge_gpus};
use crate::values::Size;

/// An entry of `ignore`, which selects GPUs by their number, type, UUID or PCI address.
#[derive(Deserialize)]
#[serde(untagged, expecting = "this should be a GPU's number, or its type, UUID or PCI address in quotes")]
pub(crate) enum GpuSelector {
    Number(u32),
    Text(String),
}

/// An entry of `gpus`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GpuConfig {
    #[serde(rename = "type")]
    pub kind: Spanned<String>,
    pub device: Spanned<PathBuf>,
    pub memory: Option<Size>,
    pub uuid: Option<String>,
    pub vendor: Option<VendorConfig>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum VendorConfig {
    Nvidia,
    Amd,
}

impl GpuSelector {
    fn matches(&self, gpu: &Gpu) -> bool {
        let is = |text: &str, own: Option<&String>| own.is_some_and(|own| own.eq_ignore_ascii_case(text));
        match self {
            Self::Number(number) => gpu.index == *number,
            Self::Text(text) => {
                let text = text.trim();
                text.parse() == Ok(gpu.index)
                    || gpu.is_kind(text)
                    || is(text, Some(&gpu.id.0))
                    || is(text, gpu.uuid.as_ref())
                    || gpu.hardware.pci_address.as_ref().is_some_and(|own| is_same_address(text, own))
            }
        }
    }
}

/// Compares two PCI addresses in any common form. nvidia-smi writes "00000000:3B:00.0", sysfs "0000:3b:00.0",
/// and lspci "3b:00.0".
fn is_same_address(one: &str, other: &str) -> bool {
    let short = |address: &str| address.trim_start_matches(['0', ':']).to_lowercase();
    one.contains(':') && short(one) == short(other)
}

/// Returns the discovered GPUs that jobs may use, in order, and the GPUs that are left out.
pub(crate) fn discovered_gpus(
    config: &NodeConfig,
    found: &Discovery,
    inventory: &mut Inventory,
    document: &Document,
    warnings: &mut Vec<String>,
) -> (Vec<Gpu>, Vec<LeftOut>) {
    let (for_work, mut left_out) = gpus::select_for_scheduling(&found.gpus, &inventory.gpus);
    // A number in `ignore` must keep meaning the same GPU while another GPU is missing.
    let missing = merge_gpus(&mut inventory.before_ignoring, for_work);
    let candidates = &inventory.before_ignoring;
    let all = || candidates.iter().chain(left_out.iter().map(|out| &out.gpu));
    for unused in config.ignore.iter().filter(|given| !all().any(|gpu| given.get_ref().matches(gpu))) {
        warnings.push(format!(
            "{}: no GPU has this number, type, UUID or PCI address (run `rota serve --check` to list the \
             GPUs)",
            document.location(&unused.span())
        ));
    }
    let mut kept = Vec::new();
    for gpu in candidates.iter().filter(|gpu| !missing.contains(&gpu.id)).cloned() {
        if config.ignore.iter().any(|given| given.get_ref().matches(&gpu)) {
            left_out.push(LeftOut { gpu, reason: "it is listed in ignore under [node]" });
        } else {
            kept.push(Gpu { index: kept.len() as u32, ..gpu });
        }
    }
    (kept, left_out)
}

/// Returns the GPUs that the configuration lists, with the details of the discovered GPUs that match them.
pub(crate) fn listed_gpus(
    config: &NodeConfig,
    listed: &[GpuConfig],
    found: &Discovery,
    document: &Document,
    warnings: &mut Vec<String>,
) -> Result<Vec<Gpu>, Failure> {
    if let Some(ignored) = config.ignore.first() {
        let hint = "remove the GPU from the list `gpus` instead";
        return Err(document.refuse(
            ignored.span(),
            "the key `ignore` has no effect when the GPUs are listed in the key `gpus`",
            hint,
        ));
    }
    let mut result: Vec<Gpu> = Vec::new();
    for (index, config) in (0..).zip(listed) {
        let (mut gpu, device) = from_config(index, config, document, warnings)?;
        let is_same_gpu = |real: &&Gpu| match &config.uuid {
            Some(uuid) => real.uuid.as_ref() == Some(uuid),
            None => gpus::own_device(real) == Some(device),
        };
        let is_of_the_vendor = |real: &&Gpu| [Vendor::Unknown, real.vendor].contains(&gpu.vendor);
        if let Some(real) = found.gpus.iter().filter(is_of_the_vendor).find(is_same_gpu) {
            if !real.devices.is_empty() && !real.devices.contains(&device) {
                warnings.push(format!(
                    "{}: the GPU with this UUID now has a different device file, so Rota uses that file \
                     instead",
                    document.location(&config.device.span())
                ));
            }
            let memory = gpu.memory.or(real.memory);
            gpu = Gpu { id: gpu.id, index, kind: gpu.kind, memory, ..real.clone() };
        }
        if let Some(twin) = result.iter().find(|other| other.id == gpu.id || other.devices == gpu.devices) {
            let problem = format!("this is the same GPU as GPU {}", twin.index);
            return Err(document.refuse(config.device.span(), problem, "list each GPU only once"));
        }
        result.push(gpu);
    }
    Ok(result)
}

/// Describes a listed GPU with only what the configuration says about it. Also returns its device number.
fn from_config(
    index: u32,
    config: &GpuConfig,
    document: &Document,
    warnings: &mut Vec<String>,
) -> Result<(Gpu, DeviceNumber), Failure> {
    let path = document.resolve(config.device.get_ref());
    let span = config.device.span();
    let device = gpus::device_number(&path).ok_or_else(|| {
        document.refuse(
            span.clone(),
            format!("{} is not a device file", path.display()),
            "give a device file such as /dev/nvidia0 or /dev/dri/renderD128",
        )
    })?;
    let number = format!("{}:{}", device.major, device.minor);
    if !path.exists() {
        warnings.push(format!(
            "{}: {} does not exist yet, so Rota assumes that it is device {number}",
            document.location(&span),
            path.display()
        ));
    }
    let gpu = Gpu {
        id: GpuId(config.uuid.clone().unwrap_or_else(|| format!("device-{number}"))),
        node: None,
        index,
        kind: document.plain_name(&config.kind)?.to_lowercase(),
        model: config.kind.get_ref().clone(),
        vendor: match config.vendor {
            Some(VendorConfig::Nvidia) => Vendor::Nvidia,
            Some(VendorConfig::Amd) => Vendor::Amd,
            None => Vendor::Unknown,
        },
        memory: config.memory.map(|size| size.0),
        uuid: config.uuid.clone(),
        // Without a driver to ask, this is the best guess.
        ordinal: gpus::nvidia_minor(&path).unwrap_or(index),
        devices: vec![device],
        hardware: GpuHardware::default(),
        near_cores: Vec::new(),
        shards: 0,
    };
    Ok((gpu, device))
}
