{{- include "memlift.clean" . -}}
{{- if include "memlift.reserve" . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ printf "%s-reserve" (include "memlift.fullname" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "memlift.reserveSelector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
spec:
  selector:
    matchLabels:
      {{- include "memlift.reserveSelector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # On a node that is already full the pod stays Pending, which must not stall a rollout.
      maxUnavailable: 100%
  template:
    metadata:
      labels:
        {{- include "memlift.reserveSelector" . | nindent 8 }}
      annotations:
        memlift.io/enabled: "false"
    spec:
      # No priority class: resizing a critical pod can evict its neighbours.
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- include "memlift.placement" . | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: reserve
          {{- include "memlift.image" . | nindent 10 }}
          args: [reserve]
          resources:
            requests:
              # Keeps the pod Burstable when all of its memory has been handed over.
              cpu: 1m
              memory: {{ include "memlift.reserve" . | quote }}
          {{- include "memlift.containerSecurity" . | nindent 10 }}
{{- end }}
