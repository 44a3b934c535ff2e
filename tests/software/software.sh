# shellcheck shell=bash
# Installs Apptainer and makes a small image, once, where every user can read them, and names that folder in TOOLS.
# Source this file.
TOOLS=/var/tmp/rota-tools-$(sha256sum <"${BASH_SOURCE[0]}" | cut -c1-16)
export TOOLS
# shellcheck disable=SC2034 # for those who source it
SOFTWARE_PACKAGES=(acl btrbk btrfs-progs curl fuse3 lmod openssh-client openssh-server podman python3-venv runc sshfs tcl uidmap)

# Debian's shell and Python, out of this machine's own packages.
pack_root() {
  local packages
  # shellcheck disable=SC2016 # dpkg fills these in
  packages=$(apt-cache depends --recurse --installed --important base-files bash coreutils dash findutils grep sed libc-bin libstdc++6 python3-venv |
    grep '^\w' | sort -u | xargs dpkg-query -W -f '${db:Status-Abbrev} ${Package}\n' 2>/dev/null | sed -n 's/^ii *//p')
  mkdir -p "$1"/{usr/{bin,sbin,lib,lib64},etc,tmp} && ln -s usr/{bin,sbin,lib,lib64} "$1/" || return
  # shellcheck disable=SC2086 # a list of names
  dpkg-query -L $packages | sed -nE '/^\/usr\/share\/(doc|man|locale|info)/d; s,^/(bin|sbin|lib|lib64)/,/usr/\1/,; s,^/(usr/),\1,p' | sort -u |
    tar -C / -c --no-recursion --ignore-failed-read --warning=none -T - | tar -C "$1" -x --keep-directory-symlink
  echo 'root:x:0:0::/root:/bin/sh' >"$1/etc/passwd"
  echo 'root:x:0:' >"$1/etc/group"
}

install_image() (
  umask 022
  mkdir -p "$TOOLS" && [[ -O $TOOLS && ! -L $TOOLS ]] || exit
  [ -e "$TOOLS/root.tar" ] ||
    { rm -rf "$TOOLS/root" && pack_root "$TOOLS/root" && tar -C "$TOOLS/root" -cf "$TOOLS/new" . && mv "$TOOLS/new" "$TOOLS/root.tar"; }
)

install_tools() (
  umask 022
  install_image || exit
  [ ! -e "$TOOLS/done" ] || exit 0
  from_conda_forge "$TOOLS/apptainer" apptainer=1.4 && install "$(command -v micromamba)" "$TOOLS/" &&
    PATH=$TOOLS/apptainer/bin:$PATH apptainer --silent build --force "$TOOLS/image.sif" "$TOOLS/root" >&2 && touch "$TOOLS/done"
)
