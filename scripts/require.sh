#!/usr/bin/env bash
# Makes sure of each named group of prerequisites: installs what it can, and names what it cannot.
# usage: require.sh [build] [rust-linters] [tools] [prometheus] [lab]
source "$(dirname "$0")/common.sh"

# Pinned, because the committed manifest and the lint findings depend on the versions.
PINNED=(kubernetes-helm=4.2.0 shellcheck=0.11.0 actionlint=1.7.12)
# Debian 12's, because conda-forge's has no promtool. The revision moves with security fixes.
PROMETHEUS=2.42.0

missing=()
lack() { missing+=("$1"); }

can_use_apt() { ((EUID == 0)) && have apt-get; }
has_tools() { [[ -f $TOOLS/pinned && $(<"$TOOLS/pinned") == "${PINNED[*]}" ]]; }
has_prometheus() { have prometheus && have promtool; }

check_build() {
  have cargo || lack "cargo, to build memlift: install Rust with rustup"
  have cc || can_use_apt || lack "a C compiler (cc), to link memlift: install gcc and the C library's headers"
}

check_rust_linters() {
  cargo fmt --version &>/dev/null || lack "rustfmt: run 'rustup component add rustfmt'"
  cargo clippy --version &>/dev/null || lack "clippy: run 'rustup component add clippy'"
}

check_tools() {
  has_tools || have micromamba || lack "micromamba, to install helm, shellcheck and actionlint from conda-forge"
}

check_prometheus() {
  has_prometheus || have apt-get || lack "prometheus and promtool, to test the alerts: put both on PATH"
}

# The lab installs its own packages with these.
check_lab() {
  ((EUID == 0)) || lack "root, for the lab's network namespace ('make lint unit' needs none)"
  have apt-get || lack "apt-get, to install QEMU and build the lab's node: use Debian or a derivative"
  have micromamba || lack "micromamba, to install the lab's Kubernetes from conda-forge"
}

install_compiler() {
  echo "installing gcc" >&2
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends gcc libc6-dev >/dev/null
}

install_tools() {
  echo "installing ${PINNED[*]} into target/tools" >&2
  rm -rf "$TOOLS"
  micromamba create -q -y -p "$TOOLS" --override-channels -c conda-forge "${PINNED[@]}" >/dev/null
  echo "${PINNED[*]}" >"$TOOLS/pinned"
}

# Unpacked, not installed, because the package would start a server.
install_prometheus() (
  echo "unpacking prometheus and promtool into target/tools" >&2
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  ((EUID != 0)) || apt-get update -qq
  download() { apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@"; }
  if ! download "prometheus=$PROMETHEUS*" 2>/dev/null; then
    echo "this distribution has no Prometheus $PROMETHEUS; taking its own version" >&2
    download prometheus promtool
  fi
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  install -D -t "$TOOLS/bin" usr/bin/{prometheus,promtool}
)

for group; do "check_${group//-/_}"; done
if ((${#missing[@]})); then
  printf 'error: missing %s\n' "${missing[@]}" >&2
  exit 1
fi

for group; do
  case $group in
    build) have cc || install_compiler ;;
    tools) has_tools || install_tools ;;
    prometheus) has_prometheus || install_prometheus ;;
  esac
done
