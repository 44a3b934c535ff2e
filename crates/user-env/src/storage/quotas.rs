//! Reading how much of a storage area is used and allowed, from whichever tool or file system keeps its
//! quota.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use model::text::excerpt;
use model::{Failure, Kind, Memory, OrFail, QuotaReading, QuotaSource};

use super::UserArea;
use super::snapshots::BTRFS_FIRST_FREE_OBJECTID;
use crate::tools::missing;
use linux::mounts::{self, Mount};
use linux::program::{self, Output, Program};
use linux::system_files::read;

const TIMEOUT: Duration = Duration::from_secs(20);

/// Reads the area's quota. Without one, it returns the use and the size of the whole file system.
pub(super) fn of(place: &UserArea) -> Result<QuotaReading, Failure> {
    let path = place.path.canonicalize().or_cannot(|| format!("find {}", place.path.display()))?;
    if let Some((command, arguments)) = place.area.quota_command.split_first() {
        return of_command(command, arguments);
    }
    let own = match mounts::holding(&path) {
        Some(mount) if mount.file_system == "btrfs" => of_btrfs(&path),
        Some(mount) if mount.file_system.ends_with("zfs") => of_zfs(&mount, place)?,
        Some(mount) => of_quota(&mount, place)?,
        None => None,
    };
    own.map_or_else(|| of_file_system(&path), Ok)
}

/// Builds a reading without file counts. A limit of zero means that there is none.
fn level(source: QuotaSource, used_bytes: u64, limit: Option<u64>) -> QuotaReading {
    QuotaReading {
        source,
        used_bytes,
        limit_bytes: limit.filter(|limit| *limit > 0),
        files: None,
        limit_files: None,
    }
}

fn run(path: &Path, arguments: &[&str]) -> Result<Output, Failure> {
    let mut program = Program::new(path, arguments);
    program.process = protocol::inherited_process_settings(&model::Export::default(), None);
    program.process.environment.insert("LC_ALL".into(), "C".into());
    let output = program.output(None, b"", TIMEOUT)?;
    if output.status.is_none() {
        return Err(Failure::new(
            Kind::System,
            format!("{} did not finish before the timeout", path.display()),
        ));
    }
    Ok(output)
}

/// Reads the use and the size of the file system. For a folder with a project quota, the kernel reports that
/// quota here.
fn of_file_system(path: &Path) -> Result<QuotaReading, Failure> {
    let found =
        rustix::fs::statvfs(path).or_cannot(|| format!("read the disk usage of {}", path.display()))?;
    let used = found.f_blocks.saturating_sub(found.f_bfree);
    Ok(level(
        QuotaSource::FileSystem,
        used.saturating_mul(found.f_frsize),
        Some((used + found.f_bavail).saturating_mul(found.f_frsize)),
    ))
}

/// Runs the site's own command for reading a quota.
fn of_command(command: &str, arguments: &[String]) -> Result<QuotaReading, Failure> {
    let output = run(command.as_ref(), &arguments.iter().map(String::as_str).collect::<Vec<_>>())?;
    if output.status == Some(0)
        && let Some(level) = read_figures(&output.stdout)
    {
        return Ok(level);
    }
    let first_line = output.stderr.lines().chain(output.stdout.lines()).next().unwrap_or("nothing");
    let message = format!(
        "the quota command {command} should print the used space and the limit, but it printed: {}",
        excerpt(first_line)
    );
    Err(Failure::new(Kind::System, message))
}

/// Parses `USED LIMIT [FILES LIMIT]`. Each figure is a plain number or has a unit.
fn read_figures(text: &str) -> Option<QuotaReading> {
    let figure = |word: &str| {
        let word = word.trim_end_matches('*');
        let (number, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
        let amount = number.parse::<f64>().ok().filter(|number| *number >= 0.0)?
            * if unit.is_empty() { 1 } else { Memory::unit(unit)? } as f64;
        Some(amount as u64)
    };
    match text.split_whitespace().map(figure).collect::<Option<Vec<u64>>>()?[..] {
        [used, limit] => Some(level(QuotaSource::Command, used, Some(limit))),
        [used, limit, files, max_files] => Some(QuotaReading {
            files: Some(files),
            limit_files: Some(max_files).filter(|max| *max > 0),
            ..level(QuotaSource::Command, used, Some(limit))
        }),
        _ => None,
    }
}

/// Reads the user's or the group's quota with the program `quota`, which can also ask an NFS server.
fn of_quota(mount: &Mount, place: &UserArea) -> Result<Option<QuotaReading>, Failure> {
    let Some(tool) = program::find("quota") else {
        let has_quotas = mount
            .options
            .iter()
            .any(|option| option.contains("quota") && option != "noquota" && !option.starts_with("prj"));
        return if has_quotas { Err(missing("quota", "quota")) } else { Ok(None) };
    };
    let point = format!("--filesystem={}", mount.point.display());
    let whose = place.group.as_ref().map_or(vec!["--user"], |group| vec!["--group", group]);
    let options = ["--verbose", "--no-wrap", "--raw-grace", "--show-mntpoint", "--hide-device", &point];
    Ok(read_quota(&run(&tool, &[&options, &whose[..]].concat())?.stdout, &mount.point.to_string_lossy()))
}

/// Parses the line for one mount point in the output of `quota`. A line ends with the use, the soft limit,
/// the hard limit and the grace time, first in kB and then again in files. Asked about a file system that has
/// no quotas, the program lists all the others.
fn read_quota(text: &str, point: &str) -> Option<QuotaReading> {
    let words: Vec<&str> = text
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(point)?.strip_prefix(' '))?
        .split_whitespace()
        .collect();
    let figures = words.last_chunk::<8>()?.map(|word| word.trim_end_matches('*').parse::<u64>().ok());
    let [Some(used), Some(soft), Some(hard), _, Some(files), Some(soft_files), Some(hard_files), _] = figures
    else {
        return None;
    };
    let limit = |soft, hard| [soft, hard].into_iter().find(|limit| *limit > 0);
    let bytes = limit(soft, hard).map(|limit: u64| limit.saturating_mul(1024));
    let limit_files = limit(soft_files, hard_files);
    if bytes.is_none() && limit_files.is_none() {
        return None;
    }
    Some(QuotaReading {
        files: Some(files),
        limit_files,
        ..level(QuotaSource::Quota, used.saturating_mul(1024), bytes)
    })
}

/// Reads the ZFS quota that has the least room left: the user's or the group's, the dataset's, or that of the
/// dataset with its snapshots.
fn of_zfs(mount: &Mount, place: &UserArea) -> Result<Option<QuotaReading>, Failure> {
    let tool = program::find("zfs").ok_or_else(|| missing("zfs", "zfsutils-linux"))?;
    let (kind, who) = place
        .group
        .clone()
        .map_or(("user", protocol::socket::own_uid().to_string()), |group| ("group", group));
    let pair = |properties: &str| {
        let text = run(&tool, &["get", "-Hp", "-o", "value", properties, &mount.source]).ok()?.stdout;
        let (used, limit) = text.trim().split_once('\n')?;
        Some(level(
            QuotaSource::Zfs,
            used.parse().unwrap_or(0),
            Some(limit.parse().ok().filter(|limit| *limit > 0)?),
        ))
    };
    let pairs = [&format!("{kind}used@{who},{kind}quota@{who}"), "referenced,refquota", "used,quota"];
    Ok(pairs
        .into_iter()
        .filter_map(pair)
        .min_by_key(|level| level.limit_bytes.map(|limit| limit.saturating_sub(level.used_bytes))))
}

/// Reads the quota of the Btrfs subvolume that holds the path. Only root may list quotas with `btrfs`, but
/// sysfs shows them to anyone.
fn of_btrfs(path: &Path) -> Option<QuotaReading> {
    const BTRFS_IOC_FS_INFO: libc::Ioctl = 0x8400_941f_u32 as libc::Ioctl;
    const BTRFS_IOC_INO_LOOKUP: libc::Ioctl = 0xd000_9412_u32 as libc::Ioctl;

    let folder = File::open(path).ok()?;
    // These are `btrfs_ioctl_fs_info_args`, with the file system's UUID at byte 16, and
    // `btrfs_ioctl_ino_lookup_args`, which takes an inode in its second word and returns the subvolume's id
    // in its first.
    let mut info = [0_u8; 1024];
    let mut lookup = [0_u64; 512];
    lookup[1] = BTRFS_FIRST_FREE_OBJECTID;
    // SAFETY: each buffer has the size that its request's number encodes.
    let failed = unsafe {
        libc::ioctl(folder.as_raw_fd(), BTRFS_IOC_FS_INFO, info.as_mut_ptr())
            | libc::ioctl(folder.as_raw_fd(), BTRFS_IOC_INO_LOOKUP, lookup.as_mut_ptr())
    };
    if failed != 0 {
        return None;
    }
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let id = [16..20, 20..22, 22..24, 24..26, 26..32].map(|part| hex(&info[part])).join("-");
    let figure = |name: &str| {
        read(format!("/sys/fs/btrfs/{id}/qgroups/0_{}/{name}", lookup[0]))?.trim().parse::<u64>().ok()
    };
    let limited = |kind: &str| {
        Some(level(
            QuotaSource::Btrfs,
            figure(kind)?,
            Some(figure(&format!("max_{kind}")).filter(|limit| *limit > 0)?),
        ))
    };
    limited("referenced").or_else(|| limited("exclusive"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_soft_limit_counts_and_so_do_files() {
        let listing = |row: &str| {
            read_quota(
                &format!(
                    "Disk quotas for user ada (uid 1001):\n \
                     Filesystem blocks quota limit grace files quota limit grace\n\
                     /home {row}\n/home2 1 1 1 0 1 1 1 0\n"
                ),
                "/home",
            )
        };
        assert_eq!(listing("2048* 1024 4096 1798000000 3 0 0 0").unwrap().describe(), "2M of 1M");
        assert_eq!(listing("8 0 4096 0 95 0 100 0").unwrap().describe(), "95 of 100 files");
        assert_eq!(listing("8 0 0 0 95 0 0 0"), None);
    }

    #[test]
    fn a_sites_command_may_use_units() {
        assert_eq!(read_figures("1.5T* 2T\n").unwrap().describe(), "1.5T of 2T");
        assert_eq!(read_figures("2048 0 5 0").unwrap().describe(), "2K");
        assert_eq!([read_figures("used 3"), read_figures("-1 2"), read_figures("")], [None; 3]);
    }
}
