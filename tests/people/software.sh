# shellcheck shell=bash
# Installs Debian 13's opkssh, which Debian 12 lacks, and names it in OPKSSH. Source this file.
# shellcheck disable=SC2034 # for tests/suite
PEOPLE_PACKAGES=(cron curl debian-archive-keyring iproute2 libnss-ldapd nslcd openssh-client openssh-server putty-tools slapd)
OPKSSH=/var/tmp/rota-opkssh/usr/bin/opkssh
export OPKSSH
install_opkssh() (
  local root=${OPKSSH%/usr/*} mirror options
  umask 022
  mkdir -p "$root" && [[ -O $root && ! -L $root ]] || exit
  [ ! -x "$OPKSSH" ] || exit 0
  echo "installing opkssh in $root" >&2
  cd "$root" && mkdir -p lists/partial || exit
  # shellcheck disable=SC2016 # apt's own variable
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$')
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
  options=(-qq -o "Dir::Etc::SourceList=$root/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$root/lists"
    -o "Dir::Cache=$root" -o Acquire::Languages=none -o APT::Sandbox::User=root)
  apt-get "${options[@]}" update >&2 && apt-get "${options[@]}" download opkssh >&2 && dpkg-deb -x opkssh_*.deb . && rm -r lists ./*.deb
)
