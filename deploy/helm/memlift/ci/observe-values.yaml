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
