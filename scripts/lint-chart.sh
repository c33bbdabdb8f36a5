#!/usr/bin/env bash
# Lints the chart with each variant in ci/, and checks that it and the example name the image that we build.
source "$(dirname "$0")/common.sh"

app_version=$(sed -n 's/^appVersion: "\(.*\)"/\1/p' "$CHART/Chart.yaml")
[[ $app_version == "$(cargo_version)" ]] ||
  die "appVersion in $CHART/Chart.yaml is '$app_version', but Cargo.toml has '$(cargo_version)'"
grep -q "image: localhost/memlift:$app_version\b" examples/sidecar-mode.yaml ||
  die "examples/sidecar-mode.yaml does not use the image localhost/memlift:$app_version"

for values in "$CHART"/ci/*-values.yaml; do
  helm lint --quiet --strict "$CHART" --values "$values" || die "helm lint fails with $values"
  # helm lint passes over a template's own `fail`.
  helm template memlift "$CHART" --values "$values" >/dev/null || die "the chart does not render with $values"
done
