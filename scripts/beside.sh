#!/usr/bin/env bash
# Runs a command beside another, and fails if either does. The other's output comes in one piece,
# when it ends.
# usage: beside.sh 'OTHER COMMAND' COMMAND [ARG...]
source "$(dirname "$0")/common.sh"

(($# >= 2)) || die "usage: $0 'OTHER COMMAND' COMMAND [ARG...]"

other() {
  local output status=0
  output=$(bash -c "$1" </dev/null 2>&1) || status=$?
  [[ -z $output ]] || echo "$output" >&2
  return $status
}

# A pipeline, because a background job would ignore Ctrl-C.
status=0
other "$1" | "${@:2}" || status=$? statuses=("${PIPESTATUS[@]}")
((status == 0 || statuses[0] == 0)) || die "'$1' failed; its output is above"
exit $status
