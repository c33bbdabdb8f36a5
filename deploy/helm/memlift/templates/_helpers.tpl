{{/* Names, labels and the pod fields that the agent and the reserve share. */}}

{{- define "memlift.fullname" -}}
{{- $name := .Values.nameOverride | default "memlift" -}}
{{- if .Values.fullnameOverride -}}
{{ .Values.fullnameOverride }}
{{- else if contains $name .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name }}-{{ $name }}
{{- end -}}
{{- end -}}

{{- define "memlift.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "memlift.fullname" .) }}
{{- else -}}
{{ required "serviceAccount.name: name an existing account, or set serviceAccount.create" .Values.serviceAccount.name }}
{{- end -}}
{{- end -}}

{{/* "true", or empty in observe mode. */}}
{{- define "memlift.enforces" -}}
{{- if eq (include "memlift.mode" .) "enforce" -}}
true
{{- end -}}
{{- end -}}

{{/* No override changes these names: the command line, the agent and the admission policy go by them. */}}
{{- define "memlift.selector" -}}
app.kubernetes.io/name: memlift
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "memlift.reserveSelector" -}}
app.kubernetes.io/name: memlift-reserve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "memlift.labels" -}}
{{ include "memlift.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "memlift.image" -}}
image: {{ include "memlift.imageReference" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{- define "memlift.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{- define "memlift.placement" -}}
os:
  name: linux
{{- range $key := list "nodeSelector" "tolerations" "affinity" "imagePullSecrets" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end -}}
