//! Which Linux distribution this is, and how packages are named and installed there.

use crate::system_files;

/// The second file counts only where the first is missing.
const OS_RELEASE: [&str; 2] = ["/etc/os-release", "/usr/lib/os-release"];

/// Debian's name of each package that Fedora and Enterprise Linux name differently, and their name.
const RPM_NAMES: [(&str, &str); 10] = [
    ("libpam-slurm-adopt", "slurm-pam_slurm"),
    ("lmod", "Lmod"),
    ("python3-venv", "python3"),
    ("slurm-client", "slurm"),
    ("slurmctld", "slurm-slurmctld"),
    ("slurmd", "slurm-slurmd"),
    ("slurmdbd", "slurm-slurmdbd"),
    ("sshfs", "fuse-sshfs"),
    ("uidmap", "shadow-utils"),
    ("zfsutils-linux", "zfs"),
];

/// How the names begin of the packages that Enterprise Linux lacks in its default repositories.
const IN_EXTRA_REPOSITORIES: [&str; 4] = ["apptainer", "fuse-sshfs", "Lmod", "slurm"];

/// A family of distributions that share a package manager and the names of packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Debian, Ubuntu and their derivatives.
    Debian,
    /// RHEL, Rocky, AlmaLinux and the other rebuilds.
    EnterpriseLinux,
    Fedora,
    Other,
}

impl Distribution {
    pub fn of_this_machine() -> Self {
        Self::from_os_release(&OS_RELEASE.into_iter().find_map(system_files::read).unwrap_or_default())
    }

    /// `ID` names the distribution, and `ID_LIKE` its relatives, the closest first.
    fn from_os_release(text: &str) -> Self {
        let value = |key| text.lines().find_map(|line| line.trim().strip_prefix(key));
        let values = ["ID=", "ID_LIKE="].into_iter().filter_map(value);
        let mut names = values.flat_map(|names| names.trim_matches(['"', '\'']).split_whitespace());
        let family = names.find_map(|name| match name {
            "debian" | "ubuntu" => Some(Self::Debian),
            "rhel" | "centos" | "ol" => Some(Self::EnterpriseLinux),
            "fedora" => Some(Self::Fedora),
            _ => None,
        });
        family.unwrap_or(Self::Other)
    }

    /// Returns this distribution's name for a package, given Debian's.
    pub fn package_name(self, debian_name: &str) -> &str {
        let renamed = RPM_NAMES.iter().find(|(name, _)| *name == debian_name);
        match (self, renamed) {
            (Self::EnterpriseLinux | Self::Fedora, Some((_, rpm_name))) => rpm_name,
            _ => debian_name,
        }
    }

    /// Tells an administrator how to install these packages, given Debian's names for them.
    pub fn install_advice(self, debian_names: &[&str]) -> String {
        let mut names = Vec::from_iter(debian_names.iter().map(|name| self.package_name(name)));
        names.dedup();
        let is_extra = |name: &&str| IN_EXTRA_REPOSITORIES.iter().any(|start| name.starts_with(start));
        let list = names.join(" ");
        match self {
            Self::Debian => format!("run `sudo apt install {list}`"),
            Self::EnterpriseLinux if names.iter().any(is_extra) => {
                format!(
                    "enable the repositories EPEL and CRB (or PowerTools), and run `sudo dnf install {list}`"
                )
            }
            Self::EnterpriseLinux | Self::Fedora => format!("run `sudo dnf install {list}`"),
            Self::Other => {
                format!(
                    "install your distribution's packages that match these Debian packages: {}",
                    names.join(", ")
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Distribution::{self, Debian, EnterpriseLinux, Fedora, Other};

    #[test]
    fn a_distribution_is_known_by_its_name_or_its_closest_relative() {
        for (os_release, family) in [
            ("VERSION_ID=\"12\"\nID=debian", Debian),
            ("ID=linuxmint\nID_LIKE=\"ubuntu debian\"", Debian),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", EnterpriseLinux),
            ("ID_LIKE=\"fedora\"\nID='rhel'", EnterpriseLinux),
            ("ID=fedora\nVARIANT_ID=server", Fedora),
            ("ID=\"opensuse-leap\"\nID_LIKE=\"suse opensuse\"", Other),
            ("", Other),
        ] {
            assert_eq!(Distribution::from_os_release(os_release), family, "{os_release}");
        }
    }

    #[test]
    fn advice_has_the_package_manager_and_the_names_of_the_distribution() {
        let python = ["python3", "python3-venv"];
        assert_eq!(Debian.install_advice(&python), "run `sudo apt install python3 python3-venv`");
        assert_eq!(EnterpriseLinux.install_advice(&python), "run `sudo dnf install python3`");
        assert_eq!(Fedora.install_advice(&["lmod"]), "run `sudo dnf install Lmod`");
        assert!(EnterpriseLinux.install_advice(&["lmod"]).starts_with("enable the repositories EPEL"));
        assert_eq!(
            Other.install_advice(&["rsync"]),
            "install your distribution's packages that match these Debian packages: rsync"
        );
    }
}
