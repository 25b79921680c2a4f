#!/usr/bin/env bash
# Installs what cluster.sh needs, and builds the images of its pods. Does nothing the second time.
# Needs root, Debian 12 and micromamba.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${SKYIAC_RIG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/skyiac-dev}/kubernetes
version=1.34.3
export DEBIAN_FRONTEND=noninteractive PATH=$PATH:/usr/sbin:/sbin

install_packages() {
  local name missing=()
  for name in containerd runc containernetworking-plugins busybox-static debootstrap iptables iproute2 procps openssl python3; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' $name 2>/dev/null) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  apt-get -o DPkg::Lock::Timeout=600 install -y --no-install-recommends "${missing[@]}"
}

layer() { tar -C "$1" --numeric-owner --exclude='./dev/*' --exclude='./var/cache/apt/*' --exclude='./var/lib/apt/lists/*' -cf "$2" .; }

# A package repository on the image's own disk, so that a pod with no route out can `apt-get install python3`.
python_repository() { # ROOTFS DESTINATION
  local deb
  mkdir -p "$2/srv/debs" "$2/etc/apt"
  chroot "$1" apt-get install -y --download-only --no-install-recommends python3
  cp "$1"/var/cache/apt/archives/*.deb "$2/srv/debs"
  for deb in "$2"/srv/debs/*.deb; do
    dpkg-deb --field "$deb"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "${deb##*/}" "$(stat -c %s "$deb")" "$(sha256sum <"$deb" | cut -c-64)"
  done >"$2/srv/debs/Packages"
  echo 'deb [trusted=yes] file:/srv/debs ./' >"$2/etc/apt/sources.list"
}

build_images() {
  local work=$cache/build
  rm -rf --one-file-system "$work"
  mkdir -p "$work"
  cd "$work"
  install -D /bin/busybox busybox/bin/busybox
  for name in sh sleep mkdir ln id; do ln -s busybox busybox/bin/$name; done
  layer busybox busybox.tar

  unshare --mount debootstrap --variant=minbase bookworm debian
  printf 'path-exclude=/usr/share/%s/*\n' doc man locale >debian/etc/dpkg/dpkg.cfg.d/lean
  echo force-unsafe-io >>debian/etc/dpkg/dpkg.cfg.d/lean
  rm -rf debian/usr/share/{doc,man,locale}/* debian/var/cache/apt/archives/*.deb
  layer debian bare.tar
  cp /etc/hosts debian/etc/hosts
  chroot debian apt-get update -qq
  python_repository debian repository
  layer repository repository.tar
  chroot debian apt-get install -y --no-install-recommends python3 procps fuse3 openmpi-bin
  layer debian workload.tar

  python3 "$here/pack_images.py" images.tar \
    pause=busybox.tar workload=workload.tar nonroot@4321=workload.tar bare=bare.tar,repository.tar
  mv images.tar "$cache/images.tar"
  cd /
  rm -rf --one-file-system "$work"
}

mkdir -p "$cache"
exec 9>"$cache/lock" && flock 9
wanted=$(cat "$here/install.sh" "$here/pack_images.py" | cksum)
install_packages
[[ $(cat "$cache/installed" 2>/dev/null) == "$wanted" ]] && exit
micromamba create -q -y -p "$cache/env" -c conda-forge kubernetes-{server,node,client}=$version etcd coredns rclone
(build_images) >"$cache/images.log" 2>&1 &
wait $! || { tail "$cache/images.log" >&2; exit 1; }
echo "$wanted" >"$cache/installed"
