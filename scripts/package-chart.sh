#!/usr/bin/env bash
# Packages the chart into DIR. With a registry and a repository, they become its default image.
# usage: package-chart.sh DIR [REGISTRY REPOSITORY]
source "$(dirname "$0")/common.sh"

(($# == 1 || $# == 3)) || die "usage: $0 DIR [REGISTRY REPOSITORY]"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$CHART" "$work/memlift"
cp LICENSE "$work/memlift"

if (($# == 3)); then
  sed -i -e '/^  # The default is the image that/d' \
    -e "s|^  registry: .*|  registry: $2|" -e "s|^  repository: .*|  repository: $3|" "$work/memlift/values.yaml"
  [[ $(helm template memlift "$work/memlift") == *"image: \"$2/$3:$(cargo_version)\""* ]] ||
    die "the chart does not default to $2/$3:$(cargo_version)"
fi
helm package "$work/memlift" --destination "$1"
