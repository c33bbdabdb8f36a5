#!/usr/bin/env bash
# Checks the docs, the alerts and the dashboard against the agent's metrics, and tests the alerts.
source "$(dirname "$0")/common.sh"

CODE=agent/src/report/metrics.rs DOCS=docs/metrics.md
ALERTS=$CHART/files/alerts.yaml TESTS=deploy/monitoring/alerts.test.yaml

# Prints each metric's name as it is served. The counters are those that Metrics::count names.
served() {
  local code counting constant name
  code=$(sed '/^#\[cfg(test)\]/,$d' $CODE | tr -d ' \n')
  counting=$(sed -n '/pub fn count(/,/^    }/p' $CODE)
  while read -r constant name; do
    if grep -qw "$constant" <<<"$counting"; then name+=_total; fi
    echo "memlift_$name"
  done < <(grep -oE 'const[A-Z_]+:Metric=metric\("[a-z_]+' <<<"$code" | sed 's/^const//; s/:.*"/ /')
  grep -oE 'register\("[a-z_]+' <<<"$code" | sed 's/.*"/memlift_/'
}

named_in() { grep -oE '\bmemlift_[a-z_]+' "$1" | sed -E 's/_seconds_(bucket|count|sum)$/_seconds/' | sort -u; }

metrics=$(served | sort)
for file in $DOCS "$ALERTS" $TESTS deploy/monitoring/dashboard.json; do
  unknown=$(comm -13 <(echo "$metrics") <(named_in "$file"))
  [[ -z $unknown ]] || die "$file names metrics that $CODE does not have: $unknown"
done
for metric in $metrics; do
  grep -q "^| .$metric. |" $DOCS || die "$DOCS has no row for $metric"
done
while read -r alert; do
  grep -q "^| .$alert. |" $DOCS || die "$DOCS has no row for $alert"
  grep -qw "$alert" $TESTS || die "$TESTS has no test of $alert"
done < <(sed -n 's/.*- alert: //p' "$ALERTS")

promtool check rules "$ALERTS"
promtool test rules $TESTS
