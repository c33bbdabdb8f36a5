#!/usr/bin/env bash
# Runs actionlint, and through it shellcheck, on the workflows. Named, so that it needs no .git.
source "$(dirname "$0")/common.sh"

actionlint .github/workflows/*.yml
