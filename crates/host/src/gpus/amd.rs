//! AMD's cards, through sysfs. ROCm reaches each by its render node in `/dev/dri`.

use std::fs;
use std::path::{Path, PathBuf};

use model::{DeviceNumber, Gpu, GpuId, Memory, Vendor};

use super::names::short_type;
use super::near_cores;
use crate::machine::{field, read};

const AMD: &str = "0x1002";
const DRM_MAJOR: u32 = 226;

pub(super) fn discover(root: &Path) -> Vec<Gpu> {
    let drm = root.join("sys/class/drm");
    let mut minors: Vec<u32> = numbered(&drm, "renderD").map(|(minor, _)| minor).collect();
    minors.retain(|minor| read(drm.join(format!("renderD{minor}/device/vendor"))).as_deref() == Some(AMD));
    // ROCm numbers cards in the order of the compute driver's topology, and uses only those in it.
    let mut topology: Vec<(u32, PathBuf)> =
        numbered(&root.join("sys/class/kfd/kfd/topology/nodes"), "").collect();
    topology.sort();
    let properties: Vec<String> =
        topology.iter().filter_map(|(_, node)| read(node.join("properties"))).collect();
    let place =
        |minor: u32| properties.iter().position(|node| field(node, "drm_render_minor") == Some(minor.into()));
    minors.retain(|&minor| properties.is_empty() || place(minor).is_some());
    minors.sort_by_key(|&minor| (place(minor), minor));
    let gpu = |(ordinal, minor)| {
        let version = place(minor).and_then(|place| field(&properties[place], "gfx_target_version"));
        card(&drm.join(format!("renderD{minor}/device")), ordinal, minor, version)
    };
    (0..).zip(minors).map(gpu).collect()
}

fn card(device: &Path, ordinal: u32, render_minor: u32, gfx_version: Option<u64>) -> Gpu {
    let text = |name| read(device.join(name)).filter(|text| !text.is_empty());
    let architecture = gfx_version.map(|v| format!("gfx{}{:x}{:x}", v / 10_000, v / 100 % 100, v % 100));
    let model = text("product_name").or(architecture).unwrap_or_else(|| "AMD GPU".into());
    let uuid = text("unique_id").map(|id| format!("GPU-{id}"));
    let address = || fs::canonicalize(device).ok()?.file_name()?.to_str().map(String::from);
    let displays = numbered(&device.join("drm"), "card").map(|(minor, _)| minor);
    let minors = [render_minor].into_iter().chain(displays);
    Gpu {
        node: None,
        id: GpuId(uuid.clone().or_else(address).unwrap_or_else(|| format!("renderD{render_minor}"))),
        index: 0,
        kind: short_type(&model),
        model,
        vendor: Vendor::Amd,
        memory: text("mem_info_vram_total").and_then(|bytes| bytes.parse().ok()).map(Memory::from_bytes),
        uuid,
        ordinal,
        devices: minors.map(|minor| DeviceNumber { major: DRM_MAJOR, minor }).collect(),
        hardware: model::Hardware::default(),
        near_cores: near_cores(device),
        shards: 0,
    }
}

/// The entries of `folder` that are named `prefix` and a number.
fn numbered(folder: &Path, prefix: &'static str) -> impl Iterator<Item = (u32, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(move |entry| {
        Some((entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, entry.path()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_cards_are_found_in_rocm_order() {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("drm/renderD128/device/vendor", "0x8086\n"),
            ("drm/renderD129/device/vendor", "0x1002\n"),
            ("drm/renderD129/device/product_name", "AMD Instinct MI210\n"),
            ("drm/renderD129/device/unique_id", "4b2c1a9f00e3d718\n"),
            ("drm/renderD129/device/mem_info_vram_total", "68702699520\n"),
            ("drm/renderD129/device/local_cpulist", "0-1,8\n"),
            ("drm/renderD129/device/drm/card1/dev", "226:1\n"),
            ("drm/renderD130/device/vendor", "0x1002\n"),
            ("drm/renderD131/device/vendor", "0x1002\n"),
            ("kfd/kfd/topology/nodes/0/properties", "simd_count 0\ndrm_render_minor 0\n"),
            ("kfd/kfd/topology/nodes/1/properties", "gfx_target_version 90010\ndrm_render_minor 130\n"),
            ("kfd/kfd/topology/nodes/2/properties", "gfx_target_version 90010\ndrm_render_minor 129\n"),
        ] {
            let path = root.path().join("sys/class").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let [bare, named] = &discover(root.path())[..] else { panic!("two cards are expected") };
        assert_eq!((bare.kind.as_str(), bare.ordinal, bare.memory), ("gfx90a", 0, None));
        assert_eq!((named.kind.as_str(), named.ordinal, named.memory), ("mi210", 1, Some(Memory(65_520))));
        assert_eq!(named.uuid.as_deref(), Some("GPU-4b2c1a9f00e3d718"));
        assert_eq!(named.devices, [129, 1].map(|minor| DeviceNumber { major: 226, minor }));
        assert_eq!(named.near_cores, [0, 1, 8]);
    }
}
