#!/usr/bin/env bash
# Runs the machine's Go, or else one from conda-forge.
set -euo pipefail

if ! command -v go >/dev/null; then
  toolchain=${SKYIAC_RIG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/skyiac-dev}/go/toolchain
  [[ -x $toolchain/bin/go ]] || micromamba create -q -y -p "$toolchain" -c conda-forge go-nocgo >&2
  PATH=$toolchain/bin:$PATH
fi
CGO_ENABLED=0 exec go "$@"
