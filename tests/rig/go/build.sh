#!/usr/bin/env bash
# Builds a program of the rig from the Go module of the same name, unless it is cached, and prints its directory.
#
#   build.sh kubernetes-plugin   the real Pulumi Kubernetes plugin
#   build.sh engine              a current Pulumi engine, without language hosts: enough for inline programs
#   build.sh yaml-host           the language host of Pulumi YAML
#   build.sh sdk-generator       Pulumi's generators of TypeScript and Go SDKs
#   build.sh kueue               Kueue's controller, with its manifests in config/
set -euo pipefail

cd "$(dirname "$0")/$1"
case $1 in
  kubernetes-plugin) program=pulumi-resource-kubernetes package=. stamp=main.version=4.34.2 ;;
  kueue) program=kueue package=sigs.k8s.io/kueue/cmd/kueue stamp=sigs.k8s.io/kueue/pkg/version.GitVersion=v0.17.0 ;;
  yaml-host)
    program=pulumi-language-yaml package=github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml
    stamp=github.com/pulumi/pulumi-yaml/pkg/version.Version=$(awk '$1 ~ /pulumi-yaml$/ {print $2; exit}' go.mod)
    ;;
  sdk-generator) program=sdk-generator package=. stamp=main.tool=sdk-generator ;;
  engine)
    program=pulumi package=github.com/pulumi/pulumi/pkg/v3/cmd/pulumi
    stamp=github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=$(awk '$1 ~ /pulumi\/pkg/ {print $2; exit}' go.mod)
    ;;
esac

# Optimising only what the programs spend their time in shortens the build.
flags=('-gcflags=all=-N -l -dwarf=false')
for hot in std google.golang.org/protobuf/... github.com/{pulumi/pulumi/sdk,google/gnostic-models}/... \
  k8s.io/{apimachinery,kube-openapi}/... {go.yaml.in,gopkg.in,sigs.k8s.io/json}/...; do
  flags+=("-gcflags=$hot=-dwarf=false")
done

cache=${SKYIAC_RIG_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/skyiac-dev}/go
out=$cache/$1-$( (cat ./* && echo "$stamp ${flags[*]}") | cksum | cut -d' ' -f1)
mkdir -p "$out"
[[ -x $out/$program ]] || { exec 9>"$cache/lock" && flock 9; }
if [[ ! -x $out/$program ]]; then
  echo "Building $program; on two cores this takes up to ten minutes" >&2
  ../go.sh build -trimpath "${flags[@]}" -ldflags="-s -w -X $stamp" -o "$out/part" $package >&2
  [[ $1 != kueue ]] || cp -rT --no-preserve=mode "$(../go.sh list -m -f '{{.Dir}}' sigs.k8s.io/kueue)/config/components" "$out/config"
  mv "$out/part" "$out/$program"
fi
echo "$out"
