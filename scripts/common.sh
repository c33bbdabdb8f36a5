# shellcheck shell=bash
# Sourced by every script here: strict mode, the project's root as the working directory,
# and the pinned tools first on PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CHART=deploy/helm/memlift TOOLS=$PWD/target/tools
export PATH=$TOOLS/bin:$PATH

die() {
  echo "error: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

cargo_version() { sed -n '/^\[workspace\.package\]/,/^\[/s/^version = "\(.*\)"/\1/p' Cargo.toml; }
