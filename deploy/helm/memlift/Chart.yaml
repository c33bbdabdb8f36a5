apiVersion: v2
name: memlift
description: Keeps containers from being OOM-killed by raising their memory in place
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [memory, oom, resize]
# No kubeVersion: on a cluster that is too old, the agent starts and says why it does nothing.
