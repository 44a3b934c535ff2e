# shellcheck shell=bash
# Packs one program in each format. packaging/build sources this file, and sets these variables.
declare architecture glibc maintainer packages revision rota version work

SUMMARY="Share a lab's GPUs"
DESCRIPTION='A job queue that accepts Slurm commands and scripts, a GPU booking calendar
that the kernel enforces, notebooks that start with one command, a web portal,
accounts and usage reports.'
SLURM_SUMMARY='sbatch, squeue, qsub and related commands for Rota'
SLURM_DESCRIPTION="Lets you use Rota with the command names of Slurm and Torque."

# put MODE FOLDER FILE...
put() { install -D -m "$1" -t "$2" "${@:3}"; }

# Lays out what goes under a prefix such as /usr: Rota in $work/main, and Slurm's names for it in $work/slurm.
lay_out_files() {
  local main=$work/main slurm=$work/slurm place page
  "$rota" man-pages "$work/man"
  gzip -9n "$work"/man/*

  put 755 "$main/bin" "$rota"
  put 644 "$main/lib/systemd/system" packaging/*.{service,timer}
  put 644 "$main/share/gpurota" packaging/rota-profile.sh
  put 644 "$main/share/man/man1" "$work"/man/rota*
  put 644 "$main/share/doc/gpurota" README.md CHANGELOG.md CONTRIBUTING.md
  cp -r docs examples "$main/share/doc/gpurota/"
  chmod -R u=rwX,go=rX "$main/share/doc"
  for place in bash:bash-completion/completions/rota zsh:zsh/site-functions/_rota fish:fish/vendor_completions.d/rota.fish; do
    "$rota" completions "${place%:*}" | install -D -m 644 /dev/stdin "$main/share/${place#*:}"
  done

  rm "$work"/man/rota*
  put 644 "$slurm/share/man/man1" "$work"/man/*
  mkdir "$slurm/bin"
  for page in "$work"/man/*; do ln -s rota "$slurm/bin/$(basename "$page" .1.gz)"; done
}

# pack_deb NAME <FIELDS: packs the folder $work/deb/NAME.
pack_deb() {
  local root=$work/deb/$1
  cat packaging/copyright LICENSE-MIT | install -D -m 644 /dev/stdin "$root/usr/share/doc/$1/copyright"
  mkdir -p "$root/DEBIAN"
  {
    printf '%s\n' "Package: $1" "Version: $version-$revision" "Maintainer: $maintainer" 'Section: admin' \
      'Priority: optional' "Installed-Size: $(du -sk "$root" | cut -f1)"
    cat
  } >"$root/DEBIAN/control"
  (cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
  # Older releases' dpkg can't read the default of newer ones.
  dpkg-deb --root-owner-group -Zxz -z3 --build "$root" "$packages" >/dev/null
}

pack_debs() {
  local root=$work/deb/gpurota
  mkdir -p "$root" "$root-slurm"
  cp -a "$work/main" "$root/usr"
  mv "$root"/usr/share/zsh/{site-functions,vendor-completions}
  put 755 "$root/DEBIAN" packaging/{postinst,prerm,postrm}
  put 644 "$root/etc/rota" packaging/rota.toml
  echo /etc/rota/rota.toml >"$root/DEBIAN/conffiles"
  pack_deb gpurota <<END
Architecture: $(dpkg --print-architecture)
Depends: libc6 (>= $glibc), init-system-helpers
Recommends: python3-venv
Suggests: gpurota-slurm, openssh-server, rsync, podman, uidmap, lmod, quota, sshfs
Description: ${SUMMARY,}
 ${DESCRIPTION//$'\n'/$'\n' }
END

  cp -a "$work/slurm" "$root-slurm/usr"
  pack_deb gpurota-slurm <<END
Architecture: all
Depends: gpurota
Conflicts: slurm-client, slurm-wlm-torque, slurm-smd-client, slurm-smd-torque, gridengine-client, torque-client
Description: $SLURM_SUMMARY
 $SLURM_DESCRIPTION
END
}

pack_rpms() {
  local top=$work/rpm
  put 644 "$top/SOURCES" packaging/rota.toml LICENSE-{APACHE,MIT}
  cp -a "$work"/{main,slurm} "$top/SOURCES/"
  rpmbuild --quiet -bb packaging/gpurota.spec --define "_topdir $top" --define "_dbpath $top/database" \
    --define "rota_version $version" --define "rota_revision $revision" --define "packager $maintainer" \
    --define "rota_summary $SUMMARY" --define "rota_description ${DESCRIPTION//$'\n'/$'\\\n'}" \
    --define "slurm_summary $SLURM_SUMMARY" --define "slurm_description $SLURM_DESCRIPTION"
  put 644 "$packages" "$top"/RPMS/*/*.rpm
}

# It is laid out for /usr/local or ~/.local. It lacks Slurm's names, which would hide a real Slurm's.
pack_tarball() {
  local name=gpurota-$version-linux-$architecture
  cp -a "$work/main" "$work/$name"
  put 644 "$work/$name/share/gpurota" packaging/rota.toml
  put 644 "$work/$name/share/doc/gpurota" LICENSE-{APACHE,MIT}
  tar --create --gzip --sort=name --owner=root:0 --group=root:0 --file "$packages/$name.tar.gz" -C "$work" "$name"
}

# Installers put what is in `scripts` on PATH as it is, so no Python runs when rota does.
pack_wheel() {
  local stem=$work/wheel/gpurota-$version
  put 755 "$stem.data/scripts" "$rota"
  put 644 "$stem.dist-info/licenses" LICENSE-{APACHE,MIT}
  cat >"$stem.dist-info/METADATA" <<END
Metadata-Version: 2.4
Name: gpurota
Version: $version
Summary: $SUMMARY
License-Expression: MIT OR Apache-2.0
License-File: LICENSE-APACHE
License-File: LICENSE-MIT
Description-Content-Type: text/plain

$DESCRIPTION
END
  cat >"$stem.dist-info/WHEEL" <<END
Wheel-Version: 1.0
Generator: packaging/build
Root-Is-Purelib: false
Tag: py3-none-manylinux_${glibc/./_}_$architecture
END
  wheel pack "$work/wheel" --dest-dir "$packages" >/dev/null
}
