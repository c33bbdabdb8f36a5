{{/*
(list OLD NEW KEYS) -> CEL that is true when two maps differ in those keys at most. Walking the
keys, instead of naming fields, also covers every field that Kubernetes adds later.
*/}}
{{- define "memlift.sameExcept" -}}
{{- $old := index . 0 -}}
{{- $new := index . 1 -}}
{{- $keys := index . 2 -}}
{{ $old }}.all(k, k in {{ $keys }} || k in {{ $new }}) &&
{{ $new }}.all(k, k in {{ $keys }} ||
  (k in {{ $old }} && {{ $new }}[k] == {{ $old }}[k]))
{{- end -}}
