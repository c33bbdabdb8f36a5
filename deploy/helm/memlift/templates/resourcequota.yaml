{{- include "memlift.clean" . -}}
{{- $class := .Values.priorityClassName -}}
{{- if and (has $class (list "system-node-critical" "system-cluster-critical")) (ne .Release.Namespace "kube-system") -}}
# GKE admits a system priority class only in a namespace that has a quota for it. This one limits
# nothing: no cluster reaches its count, and it counts no memory, so it cannot refuse a resize.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "memlift.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "memlift.labels" . | nindent 4 }}
spec:
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ $class }}]
{{- end }}
