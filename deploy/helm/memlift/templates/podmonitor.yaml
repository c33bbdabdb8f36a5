{{- include "memlift.clean" . -}}
{{- $monitor := .Values.prometheus.podMonitor -}}
{{- if $monitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "memlift.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "memlift.labels" . | fromYaml) $monitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "memlift.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      {{- with $monitor.interval }}
      interval: {{ . }}
      {{- end }}
      # A series' namespace and container are the workload's, not the agent's.
      honorLabels: true
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        # The alerts find the agents by this, whatever the release is called.
        - action: replace
          replacement: memlift
          targetLabel: job
        # The agent's own would pass for the workload's, on series that have none.
        - action: labeldrop
          regex: pod|container
{{- end }}
