# shellcheck shell=sh
# Comes before each of the other scripts.
set -eu

say() { echo "$HOG_NAME $*" >"$HOG_REPORT"; }

# Says that the data is in place, and waits for the first gate.
ready() {
  say ready
  until [ -e "/lab/$POD_UID-1" ]; do sleep 0.3; done
}

finish() {
  say "done"
  exec sleep 9999
}

say started
