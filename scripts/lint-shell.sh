#!/usr/bin/env bash
# Runs shellcheck on every shell script in the project, known by its name or its first line.
source "$(dirname "$0")/common.sh"

scripts=()
while IFS= read -r -d '' file; do
  if [[ $file == *.sh ]] || head -n1 "$file" | grep -qaE '^#!.*[/ ](ba|da)?sh( |$)'; then
    scripts+=("$file")
  fi
done < <(find . \( -name target -o -name .git \) -prune -o -type f \( -name '*.sh' -o -perm -u+x \) -print0)

shellcheck --external-sources --source-path=SCRIPTDIR "${scripts[@]}"
