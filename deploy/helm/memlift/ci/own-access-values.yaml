# The cluster's owner supplies the account and its rights.
fullnameOverride: node-memory
rbac:
  create: false
serviceAccount:
  create: false
  name: node-agents
admissionPolicy:
  enabled: false
