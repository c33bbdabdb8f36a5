# A first install: it changes nothing, and Prometheus shows what it would have done.
mode: Observe
prometheus:
  podMonitor:
    enabled: true
    interval: 30s
    labels:
      release: monitoring
  rules:
    enabled: true
    labels:
      release: monitoring
networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    - ipBlock:
        cidr: 192.0.2.0/28
