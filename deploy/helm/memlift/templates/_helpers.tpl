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

{{/* (list ROOT ARGUMENT). A later flag wins, but only in the agent: the rights, mounts and probes would not follow. */}}
{{- define "memlift.checkExtraArgument" -}}
{{- $flag := last . | splitList "=" | first -}}
{{- $cures := dict "--mode" "set the value mode" "--default-brake" "set the value defaults.brake"
  "--port" "leave it out" "--heartbeat" "leave it out" -}}
{{- range $value := list "cap" "reserve" -}}
  {{- if include (print "memlift." $value) (first $) -}}
    {{- $_ := set $cures (print "--" $value) (print "set the value " $value) -}}
  {{- end -}}
{{- end -}}
{{- with get $cures $flag -}}
  {{- fail (printf "extraArgs: %s would set the agent at odds with the rest of the chart; %s" $flag .) -}}
{{- end -}}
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
