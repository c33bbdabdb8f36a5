# A private image on some of the nodes, replaced by hand.
image:
  registry: registry.example.com
  repository: platform/memlift
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
imagePullSecrets:
  - name: registry
nodeSelector:
  pool: batch
tolerations: []
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: kubernetes.io/arch, operator: In, values: [amd64]}
priorityClassName: ""
updateStrategy:
  type: OnDelete
podLabels:
  team: platform
podAnnotations:
  example.com/owner: platform
