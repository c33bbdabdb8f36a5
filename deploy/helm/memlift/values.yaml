# enforce, or observe: watch every container that has a memory limit, opted in or not, and report
# what memlift would have done. An observer cannot write to pods or cgroups and books no reserve.
mode: enforce

namespaces:
  # Every pod in these is opted in, unless it has memlift.io/enabled: "false".
  enabled: []
  # Never touched, whatever their pods say. Your list replaces this one.
  excluded:
    - kube-system

# What a pod gets when it lacks the annotation memlift.io/max, hold, lower-after or brake.
defaults:
  # Ceiling per container: a quantity (4Gi) or a multiple of its original limit (1.5x).
  max: 2x
  # Longest time that a container past its limit is held while it waits for memory, 1s to 5m.
  # Longer outlasts a slow API server; shorter bounds the pause when no memory comes.
  hold: 10s
  # How long usage must stay low before memory goes back, or never. Shorter frees the node sooner,
  # but a burst that returns pauses again.
  lowerAfter: 10m
  # false slows no container, and so saves slow growth only. The agent then runs as
  # non-root on a read-only cgroup mount, so no pod can turn the brake back on.
  brake: true

# No container is raised above this quantity, whatever its pod says. Empty for no cap.
cap: ""

# Memory booked on every node, and handed over when a raise would not fit. For nodes that
# an autoscaler packs full. No other pod can be scheduled into it.
reserve: 0

# Once a node's memory is all requested and the reserve is spent, lend up to this much of what is
# really free, by raising the limits of Burstable pods without their requests. A size (2Gi), or a
# percentage of the node's allocatable memory (10%). If the node then runs short, the borrower is
# the likeliest to be evicted. In the simulator, 501 containers were saved for 80 borrowers,
# 5 neighbours above their request and 1 within it that were evicted or killed.
overcommit: 0

log:
  # text or json
  format: text
  # error, warn, info, debug or trace
  level: info

admissionPolicy:
  # Confines the agent's token to the memory of opted-in pods on its own node.
  # Without it, RBAC lets the token patch every pod in the cluster.
  enabled: true

networkPolicy:
  # Admits traffic to the agent's port alone, and leaves its egress as it is.
  enabled: false
  # NetworkPolicy peers; empty admits anyone. Name Prometheus, and the API server or its
  # konnectivity pods: `memlift status`, `explain` and `doctor` ask the agents through its proxy.
  from: []

# Both need the Prometheus Operator. Give them the labels that your Prometheus selects by.
prometheus:
  podMonitor:
    enabled: false
    labels: {}
    # Empty for Prometheus's own. Keep it under 5m, or a short Job's counts can be missed.
    interval: ""
  # The alerts in files/alerts.yaml.
  rules:
    enabled: false
    labels: {}

image:
  # The default is the image that `make image` builds, loaded onto each node.
  # A host in the repository replaces this default. "" requires one there.
  registry: localhost
  repository: memlift
  # Empty for the chart's appVersion. Quote one that looks like a number.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent has milliseconds to react on a busy node. A CPU limit would throttle it just then.
resources:
  requests:
    cpu: 100m
    memory: 16Mi
  limits:
    memory: 128Mi

# The sidecar that lets held containers go if the agent stops responding.
keeper:
  resources:
    requests:
      cpu: 10m
      memory: 8Mi
    limits:
      memory: 32Mi

# These three place the reserve too.
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}

# Keeps the agent on a node that is short of memory, where it is needed most. Outside kube-system,
# a system class comes with the ResourceQuota that GKE demands for it, which limits nothing.
priorityClassName: system-node-critical

updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
    # Must be 0: a node has one working agent at a time.
    maxSurge: 0

podLabels: {}
podAnnotations: {}
# Appended to the agent's arguments. Of two flags, the later wins.
extraArgs: []

rbac:
  create: true
serviceAccount:
  create: true
  # Empty for the DaemonSet's name. Required when create is false.
  name: ""
  annotations: {}

# The objects are named RELEASE-memlift. The first replaces "memlift" in that, and the second all of
# it; no label changes.
nameOverride: ""
fullnameOverride: ""

# Not a setting: the image that this chart was packaged for, which an empty `image:` falls back to.
chartImage:
  registry: localhost
  repository: memlift
