#!/usr/bin/env bash
# One round of oversized, slow and many requests to the lab's agent at address $1. Fails unless
# the agent sheds them and still answers its probe.
set -euo pipefail
address=${1:?the address of the agent}

fail() { echo "$*" >&2 && exit 1; }
status() { curl -q -s --noproxy '*' --max-time 5 -o /dev/null -w '%{http_code}' "${@:2}" "http://$address:9090$1" || true; }
# A reset is as good as an orderly close.
closed_within() { timeout "$1" cat <&"$2" &>/dev/null || (($? != 124)); }

slow=()
for _ in {1..100}; do
  exec {connection}<>"/dev/tcp/$address/9090"
  printf 'GET /metrics HTTP/1.1\r\nHost: ' >&"$connection"
  slow+=("$connection")
done
closed_within 5 "${slow[0]}" || fail "the agent keeps 100 connections open"

# The reset that follows the unread rest can overtake the answer.
code=$(status /metrics --header "Padding: $(printf '%065536d' 0)")
[[ $code == 431 || $code == 000 ]] || fail "an oversized request got $code"

for _ in {1..40}; do status /metrics >/dev/null; done
code=$(status /healthz)
[[ $code == 200 ]] || fail "the probe got $code"
closed_within 15 "${slow[-1]}" || fail "the agent never hangs up on a slow client"
