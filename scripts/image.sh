#!/usr/bin/env bash
# Builds target/memlift.tar: the static binary alone in an image, without Docker.
# The archive is both an OCI layout and a Docker archive, so every loader reads it.
#
# With --test it builds target/memlift-test.tar, and compiles nothing: that image holds the binary
# of `make build`, and the libraries that it loads.
source "$(dirname "$0")/common.sh"

version=$(cargo_version)
name=localhost/memlift:$version
triple=$(rustc -vV | sed -n 's/^host: //p')
case $triple in
  x86_64-*-linux-*) architecture=amd64 ;;
  aarch64-*-linux-*) architecture=arm64 ;;
  *) die "the image is built on Linux, on x86_64 or aarch64; this is $triple" ;;
esac

mkdir -p target
work=$(mktemp -d "$PWD/target/image.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/image/blobs/sha256" "$work/root"

add_release_binary() {
  # Naming the target keeps the flag away from procedural macros, which cannot be static.
  RUSTFLAGS="-C target-feature=+crt-static" cargo build --release -p memlift --target "$triple" --locked
  cp "${CARGO_TARGET_DIR:-target}/$triple/release/memlift" "$work/root"
}

add_test_binary() {
  strip -o "$work/root/memlift" "${CARGO_TARGET_DIR:-target}/debug/memlift"
  ldd "$work/root/memlift" | grep -o '/[^ ]*' | xargs cp --dereference --parents -t "$work/root"
}

case ${1:-} in
  "") archive=target/memlift.tar; add_release_binary ;;
  --test) archive=target/memlift-test.tar; add_test_binary ;;
  *) die "usage: $0 [--test]" ;;
esac

# Fixed metadata, so that the same binary always gives the same digest.
pack() { tar --format=ustar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner "$@"; }

# Stores standard input as a blob and prints its hash.
store() {
  local hash
  hash=$(tee "$work/blob" | sha256sum | cut -d' ' -f1)
  mv "$work/blob" "$work/image/blobs/sha256/$hash"
  echo "$hash"
}

# Prints the fields of an OCI descriptor: describe TYPE HASH
describe() {
  printf '"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d' \
    "$1" "$2" "$(wc -c <"$work/image/blobs/sha256/$2")"
}

layer=$(cd "$work/root" && pack --mode=755 -c -- * | store)
config=$(
  store <<JSON
{
  "architecture": "$architecture",
  "os": "linux",
  "config": {
    "Entrypoint": ["/memlift"],
    "User": "65532:65532",
    "Labels": {
      "org.opencontainers.image.title": "memlift",
      "org.opencontainers.image.version": "$version",
      "org.opencontainers.image.licenses": "Apache-2.0"
    }
  },
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$layer"]},
  "history": [{"created_by": "make image"}]
}
JSON
)
manifest=$(
  store <<JSON
{
  "schemaVersion": 2,
  "mediaType": "application/vnd.oci.image.manifest.v1+json",
  "config": {$(describe config.v1+json "$config")},
  "layers": [{$(describe layer.v1.tar "$layer")}]
}
JSON
)
cat >"$work/image/index.json" <<JSON
{
  "schemaVersion": 2,
  "mediaType": "application/vnd.oci.image.index.v1+json",
  "manifests": [{
    $(describe manifest.v1+json "$manifest"),
    "annotations": {"io.containerd.image.name": "$name", "org.opencontainers.image.ref.name": "$version"}
  }]
}
JSON
cat >"$work/image/manifest.json" <<JSON
[{"Config": "blobs/sha256/$config", "RepoTags": ["$name"], "Layers": ["blobs/sha256/$layer"]}]
JSON
echo '{"imageLayoutVersion": "1.0.0"}' >"$work/image/oci-layout"

pack --mode=u=rwX,go=rX -C "$work/image" -cf "$work/memlift.tar" blobs index.json manifest.json oci-layout
mv "$work/memlift.tar" "$archive"
echo "$archive holds $name ($architecture)"
