#!/usr/bin/env bash
# Renders the chart with good and bad values, and checks what comes out. Needs no cluster.
source "$(dirname "$0")/common.sh"

# Each helm lives for a moment, and would spend a quarter of it collecting garbage.
export GOGC=off

checks=0 failures=0
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# render YAML [HELM_ARG...]: sets $output, errors included.
render() {
  checks=$((checks + 1))
  output=$(helm template "${release:-memlift}" "$CHART" --namespace memlift --values - "${@:2}" <<<"$1" 2>&1)
}

failed() {
  failures=$((failures + 1))
  echo "FAIL: $*" >&2
}

# renders YAML LINE [HELM_ARG...]: some line of the output ends with LINE.
renders() {
  render "$1" "${@:3}" || { failed "{$1} ${*:3} was refused: $output" && return; }
  [[ $output$'\n' == *"$2"$'\n'* ]] || failed "{$1} ${*:3} does not render '$2'"
}

# omits YAML TEXT [HELM_ARG...]
omits() {
  render "$1" "${@:3}" || { failed "{$1} ${*:3} was refused: $output" && return; }
  [[ $output != *"$2"* ]] || failed "{$1} ${*:3} renders '$2'"
}

# same YAML CLEAN_YAML [HELM_ARG...]: the first, with the arguments, renders just what the second does.
declare -A clean
same() {
  if [[ ! ${clean[$CHART $2]:-} ]]; then
    render "$2" || { failed "{$2} was refused: $output" && return; }
    clean[$CHART $2]=$output
  fi
  render "$1" "${@:3}" || { failed "{$1} ${*:3} was refused: $output" && return; }
  diff <(echo "${clean[$CHART $2]}") - <<<"$output" >&2 || failed "{$1} ${*:3} differs from {$2}"
}

# refuses YAML NAME: the schema writes the name as a/b and the templates as a.b.
refuses() {
  render "$1" && { failed "{$1} was accepted" && return; }
  [[ $output == *"'/${2//.//}"* || $output == *" $2: "* || $output == *"'$2' not allowed"* ]] ||
    failed "{$1} was refused without naming $2: $output"
}

# explains YAML MESSAGE
explains() {
  render "$1" && { failed "{$1} was accepted" && return; }
  [[ $output == *"$2"* ]] || failed "{$1} was refused without saying '$2': $output"
}

sizes_become_quantities() {
  local spelling quantity
  while IFS='|' read -r spelling quantity; do
    renders "defaults: {max: $spelling}" "--default-max=$quantity"
    renders "cap: $spelling" "--cap=$quantity"
    renders "overcommit: $spelling" "--overcommit=$quantity"
    renders "reserve: $spelling" "memory: \"$quantity\""
  done <<'TABLE'
" 4Gi "|4Gi
4G|4G
4GB|4G
4gi|4Gi
4GiB|4Gi
4 GiB|4Gi
4096Mi|4Gi
512mi|512Mi
1500M|1500M
.5Gi|512Mi
1.2Gi|1288490189
1e9|1G
"1e9"|1G
1073741824|1Gi
1073741825|1073741825
1048576|1Mi
TABLE
  renders "" "--reserve=1Gi" --set reserve=1073741824
  renders "cap: 4GB" "above the cap of 4G"
  renders "reserve: 1gi" "memory request, up to 1Gi"
}

bad_sizes_are_named() {
  local size
  for size in 512m 4 '"4"' 1048575 0.5 -1 -1Gi 4Gx 4i 1e30 1.2.3Gi lots true '[4Gi]'; do
    refuses "defaults: {max: $size}" defaults.max
    refuses "cap: $size" cap
    refuses "reserve: $size" reserve
    refuses "overcommit: $size" overcommit
  done
  refuses "defaults: {max: 0.5x}" defaults.max
  refuses "cap: 4x" cap
  refuses "cap: 0" cap
  refuses "reserve: 2x" reserve
}

multiples_and_durations() {
  local hold
  renders "defaults: {max: 4X}" "--default-max=4x"
  renders "defaults: {max: 1.5x}" "--default-max=1.5x"
  for hold in 1s 1500ms 30s 1m30s 5m; do renders "defaults: {hold: $hold}" "--default-hold=$hold"; done
  for hold in 0s 999ms 5m1s 1h 10 '"10"' never '""'; do refuses "defaults: {hold: $hold}" defaults.hold; done
  renders "defaults: {lowerAfter: Never}" "--default-lower-after=never"
  renders "defaults: {lowerAfter: 1h 30m}" "--default-lower-after=1h30m"
  refuses "defaults: {lowerAfter: 600}" defaults.lowerAfter
  refuses "defaults: {lowerAfter: 0s}" defaults.lowerAfter
  refuses "defaults: {lowerAfter: soon}" defaults.lowerAfter
}

other_bad_values_are_named() {
  refuses "reserv: 1Gi" reserv
  refuses "defaults: {lower-after: 1m}" lower-after
  refuses "defaults: {brake: maybe}" defaults.brake
  refuses "log: {level: loud}" log.level
  refuses "log: {format: xml}" log.format
  refuses "namespaces: {excluded: [Kube_System]}" namespaces.excluded
  refuses "updateStrategy: {rollingUpdate: {maxSurge: 1}}" updateStrategy.rollingUpdate.maxSurge
  refuses "serviceAccount: {create: false}" serviceAccount.name
}

spellings_of_the_annotations_work() {
  renders "defaults: {max: x2}" "--default-max=2x"
  renders "defaults: {hold: 30sec}" "--default-hold=30sec"
  renders "defaults: {hold: 30S}" "--default-hold=30s"
  renders "defaults: {lowerAfter: 10min}" "--default-lower-after=10min"
  refuses "defaults: {hold: 10min}" defaults.hold
  refuses "defaults: {lowerAfter: 1h5parsecs}" defaults.lowerAfter
}

errors_give_the_value_and_the_cure() {
  explains "mode: observer" 'mode: "observer" is not a mode; write enforce or observe'
  explains "cap: 4x" 'cap: "4x" is not a size; write'
  explains "reserve: 10%" 'reserve: "10%" is not a size; write'
  explains "defaults: {hold: 30}" 'defaults.hold: "30" is not a duration with a unit; write'
  explains "namespaces: {enabled: [kube-system]}" "kube-system is also in namespaces.excluded"
}

the_image_names_one_host() {
  renders "image: {registry: example.com/, tag: a}" 'image: "example.com/memlift:a"'
  renders 'image: {registry: "", repository: example.com/memlift, tag: a}' 'image: "example.com/memlift:a"'
  renders "image: {repository: team/memlift, tag: a}" 'image: "localhost/team/memlift:a"'
  refuses 'image: {registry: ""}' image.registry
  renders "image: {registry: null, repository: team/memlift, tag: a}" 'image: "localhost/team/memlift:a"'
  explains "image: {registry: https://example.com}" "has a scheme; write example.com"
}

a_system_class_gets_its_quota() {
  renders "" "values: [system-node-critical]"
  renders "priorityClassName: system-cluster-critical" "values: [system-cluster-critical]"
  omits "priorityClassName: high" ResourceQuota
  omits "" ResourceQuota --namespace kube-system
}

# `helm template` prints no notes, so a copy of the chart holds them in an object.
notes_follow_the_values() {
  local copy=$work/notes
  cp -r "$CHART" "$copy"
  echo 'notes: |{{ include "memlift/templates/NOTES.txt" . | nindent 2 }}' >"$copy/templates/notes.yaml"
  CHART=$copy renders "mode: observe" "-n memlift --reset-then-reuse-values --set mode=enforce"
  CHART=$copy renders "networkPolicy: {enabled: true, from: [{podSelector: {}}]}" "or its konnectivity pods."
}

overcommit_is_a_size_or_a_percentage() {
  local spelling
  for spelling in 10% '"10 %"' '" 10% "'; do renders "overcommit: $spelling" "--overcommit=10%"; done
  renders "" "--overcommit=2.5%" --set overcommit=2.5%
  for spelling in 0 0% 0Gi '""' null; do omits "overcommit: $spelling" "--overcommit"; done
  for spelling in 101% -5% 1Gi% 10%% 2x true; do refuses "overcommit: $spelling" overcommit; done
  explains "overcommit: 10" "write 10Mi or 10Gi, or 10% of the node"
  explains "overcommit: half" "or a percentage such as 10%"
}

parts_follow_their_settings() {
  local none
  for none in 0 '"0"' 0Gi '""' null; do omits "reserve: $none" "memlift-reserve"; done
  for none in '""' null; do omits "cap: $none" "--cap"; done
  renders "" "--excluded-namespace=kube-system"
  omits "namespaces: {excluded: []}" "kube-system"
  renders "" "name: keeper"
  omits "defaults: {brake: false}" "name: keeper"
  omits "defaults: {brake: false}" "runAsUser: 0"
  omits "defaults: {brake: false}" "readOnly: false"
  omits "updateStrategy: {type: OnDelete}" "rollingUpdate"
  omits "podLabels: {app.kubernetes.io/name: other}" "name: other"
  renders "image: {tag: 20260101}" 'image: "localhost/memlift:20260101"'
  omits "admissionPolicy: {enabled: false}" "ValidatingAdmissionPolicy"
}

an_observer_can_change_nothing() {
  local spelling text
  renders "" "--mode=enforce"
  renders "mode: ENFORCE" "resources: [pods/resize]"
  for spelling in observe Observe OBSERVE '" observe "'; do renders "mode: $spelling" "--mode=observe"; done
  for spelling in watch observer '""' true; do refuses "mode: $spelling" mode; done
  for text in "patch]" "name: keeper" "runAsUser: 0" "readOnly: false" memlift-reserve --reserve; do
    omits "{mode: Observe, reserve: 1Gi}" "$text"
  done
  renders "mode: observe" "runAsNonRoot: true"
  # It reports what an install with these defaults would do.
  renders "mode: observe" "--default-brake=true"
  refuses "{mode: observe, reserve: 512m}" reserve
}

monitoring_is_optional() {
  omits "" monitoring.coreos.com
  renders "prometheus: {podMonitor: {enabled: true}}" "honorLabels: true"
  renders "prometheus: {podMonitor: {enabled: true}}" "targetLabel: node"
  renders "prometheus: {podMonitor: {enabled: true, interval: 1m30s}}" "interval: 1m30s"
  renders "prometheus: {podMonitor: {enabled: true, labels: {release: kps}}}" "release: kps"
  omits "prometheus: {podMonitor: {enabled: true}}" PrometheusRule
  renders "prometheus: {rules: {enabled: true, labels: {release: kps}}}" "release: kps"
  # Prometheus's own templates must get through Helm's.
  renders "prometheus: {rules: {enabled: true}}" "$(grep -m1 'summary: .*{{' "$CHART/files/alerts.yaml")"
  refuses "prometheus: {podMonitor: {interval: 30}}" prometheus.podMonitor.interval
  refuses "prometheus: {rule: {enabled: true}}" rule
}

# Naming v1/Pod makes the chart take the capabilities for a real cluster's.
old_clusters_get_what_they_can_run() {
  local policy=ValidatingAdmissionPolicy
  renders "" "kind: $policy"
  renders "" "kind: $policy" --api-versions v1/Pod --api-versions admissionregistration.k8s.io/v1/$policy
  omits "" "$policy" --api-versions v1/Pod --kube-version 1.29.0
  renders "" "name: keeper" --api-versions v1/Pod --kube-version 1.33.1-eks-1
  omits "" "name: keeper" --api-versions v1/Pod --kube-version 1.28.0
}

an_empty_key_keeps_its_default() {
  local key
  for key in mode namespaces defaults cap reserve overcommit log admissionPolicy prometheus image imagePullSecrets keeper \
    affinity updateStrategy podLabels podAnnotations extraArgs rbac serviceAccount global; do
    same "$key:" ""
  done
  same "namespaces: {enabled: , excluded: }" ""
  same "defaults: {max: , hold: , lowerAfter: , brake: }" ""
  same "{log: {format: , level: }, rbac: {create: }, serviceAccount: {create: , name: }}" ""
  same "{admissionPolicy: {enabled: }, prometheus: {podMonitor: , rules: }}" ""
  same "image: {registry: , repository: , tag: , digest: , pullPolicy: }" ""
  same "updateStrategy: {type: , rollingUpdate: }" ""
  explains 'namespaces: {excluded: ""}' "write [] for none"
}

null_removes_a_field_of_the_pod() {
  same "" "" --set resources.limits.cpu=null,podLabels.team=null,keeper.resources.limits.cpu=null
  omits "" 128Mi --set resources.limits.memory=null
  omits "resources:" "cpu: 100m"
  omits "keeper: {resources: }" "cpu: 10m"
  omits "nodeSelector:" nodeSelector
  omits "tolerations:" tolerations
  omits "priorityClassName:" priorityClassName
}

switches_and_choices_take_any_spelling() {
  same 'defaults: {brake: "True"}' ""
  same 'defaults: {brake: " Off "}' "defaults: {brake: false}"
  same '{admissionPolicy: {enabled: "false"}, rbac: {create: 0}, serviceAccount: {create: "NO", name: a}}' \
    "{admissionPolicy: {enabled: false}, rbac: {create: false}, serviceAccount: {create: false, name: a}}"
  same 'prometheus: {podMonitor: {enabled: "yes"}, rules: {enabled: "False"}}' "prometheus: {podMonitor: {enabled: true}}"
  same "" "log: {format: json}" --set log.level=INFO,log.format=JSON
  same "log: {level: Warning}" "log: {level: warn}"
  same "{image: {pullPolicy: always}, updateStrategy: {type: ondelete}}" \
    "{image: {pullPolicy: Always}, updateStrategy: {type: OnDelete}}"
  explains "rbac: {create: maybe}" 'rbac.create: "maybe" is neither true nor false'
  explains "image: {pullPolicy: often}" "write Always, IfNotPresent or Never"
}

one_item_is_a_list() {
  same "" "namespaces: {enabled: [prod]}" --set namespaces.enabled=prod
  same 'namespaces: {enabled: "Prod, batch 2048", excluded: ops}' 'namespaces: {enabled: [prod, batch, "2048"], excluded: [ops]}'
  same 'namespaces: {enabled: ["a,b", 2048, null]}' 'namespaces: {enabled: [a, b, "2048"]}'
  same "" "{namespaces: {excluded: []}, tolerations: []}" --set 'namespaces.excluded={},tolerations=[],podLabels={}'
  same "imagePullSecrets: a" "imagePullSecrets: [{name: a}]"
  same "imagePullSecrets: [a, {name: b}]" "imagePullSecrets: [{name: a}, {name: b}]"
  renders "tolerations: {key: gpu}" "- key: gpu"
  refuses "namespaces: {enabled: true}" namespaces.enabled
  refuses 'namespaces: {enabled: "true"}' namespaces.enabled
  refuses 'namespaces: {enabled: ["team-*"]}' namespaces.enabled
  refuses "imagePullSecrets: [{secret: a}]" imagePullSecrets
  refuses "tolerations: [gpu]" tolerations
  refuses "affinity: [a]" affinity
}

fields_get_the_type_that_kubernetes_wants() {
  same "" '{podLabels: {team: "42", tier: "1"}, nodeSelector: {x: "true"}}' \
    --set podLabels.team=42,podLabels.tier=1,nodeSelector.x=true
  same "podAnnotations: {port: 9090, id: 123456789012}" 'podAnnotations: {port: "9090", id: "123456789012"}'
  renders "prometheus: {podMonitor: {enabled: true, labels: {a: true}}}" 'a: "true"'
  renders "prometheus: {rules: {enabled: true, labels: {a: 42}}}" 'a: "42"'
  renders "tolerations: [{key: gpu, value: true}]" 'value: "true"'
  renders 'tolerations: [{key: gpu, tolerationSeconds: "5"}]' "tolerationSeconds: 5"
  renders "affinity: {nodeAffinity: {terms: [{values: [64]}]}}" '- "64"'
  same 'updateStrategy: {rollingUpdate: {maxUnavailable: "2", maxSurge: 0%}}' "updateStrategy: {rollingUpdate: {maxUnavailable: 2}}"
  same "resources: {limits: {memory: 128MiB}}" ""
  renders "resources: {requests: {cpu: 0.5}}" 'cpu: "0.5"'
  renders "prometheus: {podMonitor: {enabled: true, interval: 1 Min}}" "interval: 60000ms"
  explains "resources: {limits: {memory: 128m}}" "write 128Mi"
  refuses "resources: {requests: {cpu: 100M}}" resources.requests.cpu
  refuses "resources: {limits: {ephemeral-storage: lots}}" resources.limits.ephemeral-storage
  refuses "updateStrategy: {rollingUpdate: {maxUnavailable: 0}}" updateStrategy.rollingUpdate.maxUnavailable
  explains "podAnnotations: {prometheus: {io/scrape: true}}" 'prometheus\.io/scrape'
}

a_number_that_yaml_may_have_changed_is_refused() {
  local tag
  for tag in 1.0 1.10 0.0 12.0 1234e56; do explains "image: {tag: $tag}" "put it in quotes"; done
  explains "podLabels: {version: 1.0}" "podLabels.version: YAML read this as the number 1"
  explains "namespaces: {excluded: [007]}" "put it in quotes"
  refuses "nameOverride: 1.10" nameOverride
  refuses "image: {tag: yes}" image.tag
  renders "" "--enabled-namespace=7" --set namespaces.enabled=7
  renders 'image: {tag: "1.0"}' 'memlift:1.0"'
  renders "" 'memlift:1.0"' --set image.tag=1.0
  renders "" 'memlift:0"' --set image.tag=0
  renders "image: {tag: 1234}" 'memlift:1234"'
}

# `helm upgrade --reuse-values` puts the earlier chart's values in place of this one's.
the_newer_keys_may_be_missing() {
  local copy=$work/reused
  cp -r "$CHART" "$copy"
  sed -i -E '/^(networkPolicy|chartImage|nameOverride|fullnameOverride):/,/^$/d; /^  annotations:/d' "$copy/values.yaml"
  CHART=$copy renders "" "name: keeper"
}

it_works_as_a_subchart() {
  local parent=$work/parent
  mkdir -p "$parent/charts"
  cp -r "$CHART" "$parent/charts"
  echo "{apiVersion: v2, name: parent, version: 1.0.0,
    dependencies: [{name: memlift, version: '*', condition: memlift.enabled}]}" >"$parent/Chart.yaml"
  CHART=$parent renders "{global: {team: a}, memlift: {enabled: true, global: {b: c}, log: }}" "--log-level=info"
  CHART=$parent omits "memlift: {enabled: false}" DaemonSet
  explains "enabled: false" "condition: memlift.enabled"
}

the_repository_may_be_a_whole_reference() {
  local digest packaged
  digest=$(printf 'ab%.0s' {1..32})
  same "image: {repository: example.com/memlift}" "image: {registry: example.com}"
  same "image: {registry: example.com, repository: example.com/memlift}" "image: {registry: example.com}"
  renders "image: {repository: 'localhost:5000/memlift:a'}" 'image: "localhost:5000/memlift:a"'
  renders "image: {repository: 'example.com/memlift@sha256:$digest'}" "image: \"example.com/memlift@sha256:$digest\""
  renders "image: {digest: ${digest^^}}" "image: \"localhost/memlift@sha256:$digest\""
  renders "image: {tag: 'a@sha256:$digest'}" "image: \"localhost/memlift:a@sha256:$digest\""
  # A mirror keeps its images under their first host.
  renders "image: {registry: example.com, repository: example.org/memlift, tag: a}" 'image: "example.com/example.org/memlift:a"'
  explains "image: {repository: 'memlift:a', tag: b}" "image.tag: it is b, but image.repository names a"
  refuses "image: {tag: 1.0+build}" image.tag
  refuses "image: {digest: abc}" image.digest
  refuses 'image: {repository: ""}' image.repository

  scripts/package-chart.sh "$work" example.org team/memlift >/dev/null
  packaged=$(echo "$work"/memlift-*.tgz)
  CHART=$packaged same "image:" ""
  CHART=$packaged renders "image: {repository: example.com/memlift, tag: a}" 'image: "example.com/memlift:a"'
}

# The command line, the agent and the admission policy go by the labels.
names_change_and_labels_stay() {
  local usual
  render "reserve: 1Gi"
  usual=$(grep app.kubernetes.io/ <<<"$output")
  renders "{reserve: 1Gi, nameOverride: lift}" 'name: "memlift-reserve"'
  renders "{reserve: 1Gi, nameOverride: agent}" "'system:serviceaccount:memlift:memlift-agent'"
  [[ $(grep app.kubernetes.io/ <<<"$output") == "$usual" ]] || failed "nameOverride changes a label"
  renders "{reserve: 1Gi, nameOverride: agent, fullnameOverride: 2048}" 'policyName: "2048"'
  [[ $(grep app.kubernetes.io/ <<<"$output") == "$usual" ]] || failed "fullnameOverride changes a label"
  ! grep -E '^ *[a-zA-Z]*[nN]ame: "?(memlift|2048$)' <<<"$output" || failed "fullnameOverride misses a name"
  release=ops renders "" 'name: "ops-memlift"'
  refuses "fullnameOverride: my_agent" fullnameOverride
  renders "serviceAccount: {annotations: {example.com/id: 42}}" 'example.com/id: "42"' --show-only templates/serviceaccount.yaml
}

a_bare_number_is_offered_its_units() {
  explains "defaults: {max: 2}" "defaults.max: 2 has no unit; write 2x for a multiple, or 2Mi or 2Gi"
  explains "defaults: {max: 1.5}" "write 1.5x"
  explains "defaults: {max: 0.5}" "write 0.5Gi"
  explains "cap: 8" "cap: 8 has no unit; write 8Mi or 8Gi"
}

the_network_policy_is_optional() {
  local only=(--show-only templates/networkpolicy.yaml)
  omits "" NetworkPolicy
  same "networkPolicy:" ""
  renders "networkPolicy: {enabled: true}" "port: 9090" "${only[@]}"
  renders "networkPolicy: {enabled: true}" $'matchLabels:\n      app.kubernetes.io/name: memlift' "${only[@]}"
  # No selector can name the API server, whose proxy the command line needs.
  omits "networkPolicy: {enabled: true}" "from:" "${only[@]}"
  renders "networkPolicy: {enabled: true, from: [{namespaceSelector: {}}]}" $'from:\n        - namespaceSelector: {}'
  explains "networkPolicy: {enabled: true, from: [10.0.0.0/8]}" "networkPolicy.from: "
}

extra_arguments_come_last() {
  renders "" $'- --default-brake=true\n            - "--log-level=debug"' --set 'extraArgs={--log-level=debug}'
  same "extraArgs: --log-level debug --default-hold=1m 30s" 'extraArgs: [--log-level=debug, "--default-hold=1m 30s"]'
  renders "extraArgs: [--cap, 1073741824]" '- "1073741824"'
  explains "extraArgs: [--mode=observe]" "set the value mode"
  explains "{cap: 1Gi, extraArgs: [--cap, 2Gi]}" "set the value cap"
  refuses "extraArgs: [--port=9091]" extraArgs
  refuses "extraArgs: [log-level=debug]" extraArgs
  refuses "extraArgs: {log-level: debug}" extraArgs
}

sizes_become_quantities
bad_sizes_are_named
multiples_and_durations
other_bad_values_are_named
spellings_of_the_annotations_work
errors_give_the_value_and_the_cure
the_image_names_one_host
a_system_class_gets_its_quota
notes_follow_the_values
overcommit_is_a_size_or_a_percentage
parts_follow_their_settings
an_observer_can_change_nothing
monitoring_is_optional
old_clusters_get_what_they_can_run
an_empty_key_keeps_its_default
null_removes_a_field_of_the_pod
switches_and_choices_take_any_spelling
one_item_is_a_list
fields_get_the_type_that_kubernetes_wants
a_number_that_yaml_may_have_changed_is_refused
the_newer_keys_may_be_missing
it_works_as_a_subchart
the_repository_may_be_a_whole_reference
names_change_and_labels_stay
a_bare_number_is_offered_its_units
the_network_policy_is_optional
extra_arguments_come_last

((failures == 0)) || die "$failures of $checks chart checks failed"
echo "$checks chart checks passed"
