//! The caches in which well-known programs keep what they can fetch or make again, and how to clear each.

use std::path::{Path, PathBuf};
use std::process::Command;

use model::{Failure, Kind};
use textfile::shell::quote;

/// A cache that the user has.
pub(super) struct Cache {
    pub what: &'static str,
    pub path: PathBuf,
    /// The shell command that clears it.
    pub command: String,
}

/// A kind of cache, and where to look for it.
struct KnownCache {
    what: &'static str,
    /// The environment variable that moves the cache elsewhere.
    variable: Option<&'static str>,
    /// The cache's usual places in the home folder.
    usual: &'static [&'static str],
    /// The command that clears it, with `{}` for its path.
    command: &'static str,
}

impl KnownCache {
    /// Describes a cache that is cleared by removing its folder.
    const fn at(what: &'static str, usual: &'static [&'static str]) -> Self {
        Self { what, variable: None, usual, command: "rm -r {}" }
    }

    const fn cleared_by(self, command: &'static str) -> Self {
        Self { command, ..self }
    }

    /// A variable may point at a folder with much else in it, so such a cache must not be cleared by removing
    /// that.
    const fn moved_by(self, variable: &'static str) -> Self {
        Self { variable: Some(variable), ..self }
    }
}

const KNOWN: [KnownCache; 18] = [
    KnownCache::at("pip's cache", &[".cache/pip"])
        .moved_by("PIP_CACHE_DIR")
        .cleared_by("python3 -m pip cache purge"),
    KnownCache::at("uv's cache", &[".cache/uv"]).moved_by("UV_CACHE_DIR").cleared_by("uv cache clean"),
    KnownCache::at(
        "conda's packages",
        &[".conda/pkgs", "miniforge3/pkgs", "miniconda3/pkgs", "anaconda3/pkgs", "mambaforge/pkgs"],
    )
    .moved_by("CONDA_PKGS_DIRS")
    .cleared_by("conda clean --all"),
    KnownCache::at("micromamba's packages", &[".local/share/mamba/pkgs", "micromamba/pkgs", ".mamba/pkgs"])
        .cleared_by("micromamba clean --all"),
    KnownCache::at("Hugging Face's models", &[".cache/huggingface/hub"])
        .moved_by("HF_HUB_CACHE")
        .cleared_by("rm -r {}/models--*"),
    KnownCache::at("Hugging Face's data sets", &[".cache/huggingface/datasets"]),
    KnownCache::at("Hugging Face's chunks", &[".cache/huggingface/xet"]),
    KnownCache::at("PyTorch's models", &[".cache/torch/hub"]),
    KnownCache::at("Keras's models", &[".keras/models", ".keras/datasets"]),
    KnownCache::at("Whisper's models", &[".cache/whisper"]),
    KnownCache::at("Ollama's models", &[".ollama/models"])
        .moved_by("OLLAMA_MODELS")
        .cleared_by("ollama rm NAME"),
    KnownCache::at("Weights & Biases' cache", &[".cache/wandb"])
        .moved_by("WANDB_CACHE_DIR")
        .cleared_by("wandb artifact cache cleanup 0GB"),
    KnownCache::at("compiled GPU kernels", &[".nv/ComputeCache", ".triton/cache", ".cache/torch_extensions"]),
    KnownCache::at("Apptainer's cache", &[".apptainer/cache"])
        .moved_by("APPTAINER_CACHEDIR")
        .cleared_by("apptainer cache clean"),
    KnownCache::at("Podman's images", &[".local/share/containers"]).cleared_by("podman image prune --all"),
    KnownCache::at("images unpacked for --container", &[".cache/rota/images"]),
    KnownCache::at("VS Code's servers", &[".vscode-server/cli", ".vscode-server/bin"]),
    KnownCache::at("the trash (files deleted in Jupyter)", &[".local/share/Trash"]),
];

/// The variables that move a whole folder of caches, each with that folder's usual place.
const ROOTS: [(&str, &str); 5] = [
    ("HF_HOME", ".cache/huggingface"),
    ("TORCH_HOME", ".cache/torch"),
    ("MAMBA_ROOT_PREFIX", ".local/share/mamba"),
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_DATA_HOME", ".local/share"),
];

impl Cache {
    /// Returns whether the command works as it is. One that has a placeholder needs the user's choice.
    pub fn can_be_cleared(&self) -> bool {
        !self.command.ends_with(" NAME")
    }
}

/// Runs the command that clears the cache at this path, and answers its questions with yes.
pub fn clear(path: &Path) -> Result<(), Failure> {
    let Some(cache) = all().into_iter().find(|cache| cache.path == path && cache.can_be_cleared()) else {
        return Err(Failure::new(
            Kind::NotFound,
            format!("{} is not a cache that Rota can clear", path.display()),
        ));
    };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("yes | {}", cache.command)]);
    crate::tools::run_with_progress(&mut command, &format!("clear {}", cache.what))
}

/// Returns the caches that the user has, with their real paths.
pub(super) fn all() -> Vec<Cache> {
    let home = std::env::home_dir().unwrap_or_default();
    let moved = |usual: &str| {
        ROOTS.iter().find_map(|(variable, root)| {
            Some(Path::new(&std::env::var_os(variable)?).join(Path::new(usual).strip_prefix(root).ok()?))
        })
    };
    let mut caches: Vec<Cache> = Vec::new();
    for KnownCache { what, variable, usual, command } in KNOWN {
        let named = variable.and_then(std::env::var_os).map(PathBuf::from);
        let paths =
            named.into_iter().chain(usual.iter().map(|usual| moved(usual).unwrap_or(home.join(usual))));
        // A variable may point at the home itself, or above it, and that is no cache.
        for path in paths.filter_map(|path| path.canonicalize().ok()).filter(|path| !home.starts_with(path)) {
            if caches.iter().all(|cache| cache.path != path) {
                let command = command.replace("{}", &typed(&path, &home));
                caches.push(Cache { what, path, command });
            }
        }
    }
    caches
}

/// Returns the path as the user would type it in a shell.
fn typed(path: &Path, home: &Path) -> String {
    let (start, rest) = path.strip_prefix(home).map_or(("", path), |rest| ("~/", rest));
    let rest = rest.to_string_lossy();
    format!(
        "{start}{}",
        if rest.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
            rest.into()
        } else {
            quote(&rest)
        }
    )
}
