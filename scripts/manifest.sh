#!/usr/bin/env bash
# Renders the plain manifest from the chart. With --check, fails if the committed one differs.
source "$(dirname "$0")/common.sh"

MANIFEST=deploy/manifest/memlift.yaml

render() {
  cat <<YAML
# Rendered from $CHART by \`make manifest\`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: memlift
  labels:
    # The stricter levels forbid the hostPath mount of the cgroup tree.
    pod-security.kubernetes.io/enforce: privileged
YAML
  helm template memlift "$CHART" --namespace memlift
}

rendered=$(render)
case ${1:-} in
  "") echo "$rendered" >$MANIFEST ;;
  --check) diff -u $MANIFEST - <<<"$rendered" || die "$MANIFEST differs from the chart: run 'make manifest'" ;;
  *) die "usage: $0 [--check]" ;;
esac
