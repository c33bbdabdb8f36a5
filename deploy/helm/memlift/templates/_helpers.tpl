{{/* Names, labels and the pod fields that the agent and the reserve share. */}}

{{- define "memlift.fullname" -}}
{{- if contains "memlift" .Release.Name -}}
{{ .Release.Name }}
{{- else -}}
{{ .Release.Name }}-memlift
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

{{/* A name without a host would be pulled from a public registry, and run as root on every node. */}}
{{- define "memlift.imageName" -}}
{{- $registry := regexReplaceAll `/+$` (.Values.image.registry | default "") "" -}}
{{- $repository := .Values.image.repository -}}
{{- range $key, $text := pick .Values.image "registry" "repository" -}}
  {{- if contains "://" ($text | default "") -}}
    {{- fail (printf "image.%s: %s has a scheme; write %s" $key $text (splitList "://" $text | last)) -}}
  {{- end -}}
{{- end -}}
{{- $host := regexFind `^(localhost|[^/]*[.:][^/]*)/` $repository -}}
{{- if not (or $registry $host) -}}
  {{- fail (printf "image.registry: it is empty, and the repository %s names no host; name the registry that holds the image" $repository) -}}
{{- else if and $host (eq $registry "localhost") -}}
  {{- fail (printf "image.repository: %s names a host, but the registry is still localhost; set image.registry=%s and image.repository=%s" $repository (trimSuffix "/" $host) (trimPrefix $host $repository)) -}}
{{- end -}}
{{ list $registry $repository | compact | join "/" }}
{{- end -}}

{{- define "memlift.image" -}}
{{- $image := .Values.image -}}
{{- $name := include "memlift.imageName" . -}}
{{- if $image.digest -}}
image: {{ printf "%s@%s" $name $image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $name ($image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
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
