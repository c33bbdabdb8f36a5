#!/usr/bin/env bash
# Builds the release that the lab upgrades from, once, and prints the folder that holds it:
# memlift.tar, an image like that of `make build`, and chart, which installs that image.
source "$(dirname "$0")/common.sh"

commit=a2908da
release=$PWD/target/release-$commit

# Saves compiling them again. The workspace's own crates stay behind: cargo knows them by their
# relative paths and their files' times, and would take the checkout's for this commit's.
copy_compiled_dependencies() {
  local debug=${CARGO_TARGET_DIR:-target}/debug
  [[ -d $debug/deps ]] || return 0
  mkdir -p "$1/debug"
  (cd "$debug" && find .fingerprint/* build/* deps/*.{d,rlib,rmeta,so} -maxdepth 0 ! -name '*memlift*' -print0 |
    xargs -0 cp -a --parents -t "$1/debug")
}

build() {
  git cat-file -e "$commit^{commit}" 2>/dev/null || die "commit $commit is missing: the clone must have the whole history"
  mkdir -p target
  work=$(mktemp -d "$release.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  git archive "$commit" | tar -xC "$work"
  copy_compiled_dependencies "$work/target"
  cd "$work" || die "cannot enter $work"
  export CARGO_TARGET_DIR=$work/target
  # It has no examples, but asking for them gives the dependencies the features of `make build`.
  cargo build --workspace --bin memlift --examples --locked
  # The checkout's image may have the same version, so the commit is the tag.
  sed -i "s/^version=.*/version=$commit/" scripts/image.sh
  sed -i "s/^  tag: \"\"/  tag: \"$commit\"/" "$CHART/values.yaml"
  scripts/image.sh --test >/dev/null
  mkdir built
  mv target/memlift-test.tar built/memlift.tar
  mv "$CHART" built/chart
  mv -T built "$release"
}

[[ -d $release ]] || build
echo "$release"
