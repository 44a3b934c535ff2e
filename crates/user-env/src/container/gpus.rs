//! Giving a container the job's GPUs, and their drivers' libraries.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use model::{Failure, Kind, Software, Vendor};
use rustix::fs::Access;

use super::podman;
use crate::{folders, tools};

const CDI_KIND: &str = "nvidia.com/gpu";
const GENERATE_HINT: &str =
    "ask an administrator to run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`";

/// Returns the vendor of the job's GPUs, or `None` if it has none.
fn vendor_of_gpus() -> Option<Vendor> {
    let lists_gpus = |name: &str| std::env::var_os(name).is_some_and(|gpus| !gpus.is_empty());
    let is_nvidia_card = |node: &PathBuf| {
        folders::name_of(node).strip_prefix("nvidia").is_some_and(|minor| minor.parse::<u32>().is_ok())
    };
    // `access` obeys the job's device rules, and does not wake the GPU.
    let may_open = |node: &Path| rustix::fs::access(node, Access::READ_OK).is_ok();
    let may_open_nvidia =
        || folders::entries("/dev".as_ref()).into_iter().filter(is_nvidia_card).any(|node| may_open(&node));
    // Slurm gives every job both vendors' variables, unless its configuration names the vendor.
    let is_amd = lists_gpus("ROCR_VISIBLE_DEVICES")
        && Path::new("/dev/kfd").exists()
        && (!lists_gpus("CUDA_VISIBLE_DEVICES") || is_only_for_hip() || !may_open_nvidia());
    if is_amd { Some(Vendor::Amd) } else { lists_gpus("CUDA_VISIBLE_DEVICES").then_some(Vendor::Nvidia) }
}

/// Returns whether `CUDA_VISIBLE_DEVICES` is only meant for HIP. Rota's own engine sets it for AMD's GPUs
/// too, since HIP obeys it, but then does not set `CUDA_DEVICE_ORDER`.
fn is_only_for_hip() -> bool {
    std::env::var_os("HIP_VISIBLE_DEVICES").is_some() && std::env::var_os("CUDA_DEVICE_ORDER").is_none()
}

/// Returns the flag that gives an Apptainer container the GPU libraries. Apptainer obeys only one of its two
/// flags. A job without GPUs gets the machine's libraries too, because programs that are linked with them
/// would not start otherwise.
pub(super) fn apptainer_flag() -> Option<&'static str> {
    let mut flags = [("/dev/nvidiactl", "--nv"), ("/dev/kfd", "--rocm")].into_iter();
    match vendor_of_gpus() {
        Some(Vendor::Amd) => Some("--rocm"),
        _ => flags.find(|(device, _)| Path::new(device).exists()).map(|(_, flag)| flag),
    }
}

/// Returns the values for Podman's `--device`. The container gets every GPU's device, as a job outside a
/// container sees them all. The job's cgroup decides which may be opened, so the numbers in
/// `CUDA_VISIBLE_DEVICES` mean the same inside.
pub(super) fn podman_devices(engine: &Path) -> Result<Vec<String>, Failure> {
    let cdi = if vendor_of_gpus() == Some(Vendor::Nvidia) { cdi_devices(engine)? } else { None };
    let mut nodes = folders::entries("/dev".as_ref());
    nodes.retain(|node| folders::name_of(node).starts_with("nvidia"));
    nodes.extend(["/dev/kfd", "/dev/dri", "/dev/infiniband"].map(PathBuf::from));
    nodes.extend(std::env::var_os(Software::DEVICES_VARIABLE).iter().flat_map(std::env::split_paths));
    let mut nodes: Vec<PathBuf> = nodes
        .into_iter()
        .flat_map(|node| if node.is_dir() { folders::entries(&node) } else { vec![node] })
        .collect();
    // The runtime fails on a device that it is given twice, so those in NVIDIA's CDI file are left out.
    nodes.retain(|node| {
        node.metadata().is_ok_and(|found| found.file_type().is_char_device())
            && !cdi.iter().flatten().any(|path| path == node)
    });
    nodes.sort();
    nodes.dedup();
    Ok(nodes
        .iter()
        .map(|node| node.display().to_string())
        .chain(cdi.map(|_| format!("{CDI_KIND}=all")))
        .collect())
}

/// Returns the device nodes in NVIDIA's CDI (Container Device Interface) file, or `None` if there is no
/// usable file. Fails if one of the nodes is missing and cannot be made.
fn cdi_devices(engine: &Path) -> Result<Option<Vec<PathBuf>>, Failure> {
    let Some((file, text)) = cdi_spec() else {
        if Path::new("/dev/nvidiactl").exists() {
            warn(&format!("the package nvidia-container-toolkit has not been set up; {GENERATE_HINT}"));
        }
        return Ok(None);
    };
    // The file is YAML or JSON, and its paths have no special characters, so splitting it into words is
    // enough.
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || "\"',:{}[]".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let paths = words.windows(2).filter(|pair| ["path", "hostPath"].contains(&pair[0]));
    let (devices, files): (Vec<PathBuf>, Vec<PathBuf>) =
        paths.map(|pair| PathBuf::from(pair[1])).partition(|path| path.starts_with("/dev"));
    if let Some(gone) = files.iter().find(|path| !path.exists()) {
        warn(&format!(
            "{} no longer exists, which can happen after a driver upgrade; {GENERATE_HINT}",
            gone.display()
        ));
        return Ok(None);
    }
    if words.contains(&"additionalGids") && podman::version(engine).is_some_and(|version| version < (5, 0)) {
        warn(
            "NVIDIA's CDI file contains additionalGids, which requires Podman 5; ask an administrator to \
             remove those lines",
        );
        return Ok(None);
    }
    for device in devices.iter().filter(|device| !device.exists()) {
        make_device(device);
    }
    match devices.iter().find(|device| !device.exists()) {
        None => Ok(Some(devices)),
        Some(missing) => {
            let message = format!(
                "cannot give the container its GPUs: {} lists the device file {}, which does not exist",
                file.display(),
                missing.display()
            );
            Err(Failure::new(Kind::System, message).hint(format!(
                "ask an administrator to install nvidia-modprobe, which creates that file; if a GPU was \
                 removed, {GENERATE_HINT}"
            )))
        }
    }
}

/// Tries to make a missing device node with `nvidia-modprobe`. NVIDIA's libraries run that setuid program for
/// a node that nobody has needed since the boot. It has no rights inside a rootless container, so it is run
/// beforehand.
fn make_device(device: &Path) {
    let name = folders::name_of(device);
    let arguments = match name.strip_prefix("nvidia") {
        Some("-modeset") => vec!["-m"],
        Some("-uvm" | "-uvm-tools") => vec!["-u", "-c", "0"],
        Some("ctl") => vec!["-c", "255"],
        Some(minor) if minor.parse::<u8>().is_ok() => vec!["-c", minor],
        _ => return,
    };
    let _ = Command::new("nvidia-modprobe").args(arguments).output();
}

/// Returns the path and the text of NVIDIA's CDI file.
fn cdi_spec() -> Option<(PathBuf, String)> {
    // As in Podman, a file in the first folder wins.
    let files = ["/var/run/cdi", "/etc/cdi"].into_iter().flat_map(|folder| folders::entries(folder.as_ref()));
    files
        .filter(|file| file.extension().is_some_and(|ending| ending == "yaml" || ending == "json"))
        .filter_map(|file| fs::read_to_string(&file).ok().map(|text| (file, text)))
        .find(|(_, text)| text.contains(CDI_KIND))
}

fn warn(why: &str) {
    tools::progress(format_args!("warning: the container does not have NVIDIA's libraries, because {why}"));
}
