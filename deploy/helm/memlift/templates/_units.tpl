{{/*
Reads the sizes and durations whose shape values.schema.json has checked. A size is read once,
here, so the agent, the admission policy and the reserve all get the same Kubernetes quantity.
*/}}

{{/* (list NAME VALUE) -> the quantity, in the largest unit that holds it exactly. */}}
{{- define "memlift.quantity" -}}
{{- $name := first . -}}
{{- $text := last . | toString | trim -}}
{{- $number := regexFind `^[0-9.]+([eE]\+?[0-9]+)?` $text -}}
{{- $unit := trimPrefix $number $text | trim -}}
{{- if eq $unit "m" -}}
  {{- fail (printf "%s: %s is in thousandths of a byte; write %sMi" $name $text $number) -}}
{{- end -}}
{{- $factors := dict "" 1
  "k" 1000 "M" 1000000 "G" 1000000000 "T" 1000000000000 "P" 1000000000000000
  "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 "Pi" 1125899906842624 -}}
{{- $bytes := 0.0 -}}
{{- range $suffix, $factor := $factors -}}
  {{- if eq (lower $suffix) (lower $unit | trimSuffix "b") -}}
    {{- $bytes = mulf (float64 $number) $factor | ceil -}}
  {{- end -}}
{{- end -}}
{{- if or (lt $bytes (float64 $factors.Mi)) (gt $bytes (float64 $factors.Pi)) -}}
  {{- fail (printf "%s: %s is not between 1Mi and 1Pi; write a size with its unit, such as 4Gi" $name $text) -}}
{{- end -}}
{{- $quantity := int64 $bytes | toString -}}
{{- range $suffix := list "k" "Ki" "M" "Mi" "G" "Gi" "T" "Ti" -}}
  {{- if eq (mod $bytes (get $factors $suffix)) 0 -}}
    {{- $quantity = printf "%d%s" (div $bytes (get $factors $suffix)) $suffix -}}
  {{- end -}}
{{- end -}}
{{ $quantity }}
{{- end -}}

{{/* DURATION -> milliseconds. */}}
{{- define "memlift.milliseconds" -}}
{{- $factors := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 "d" 86400000 -}}
{{- $total := 0.0 -}}
{{- range regexFindAll `[0-9]+[a-z]+` . -1 -}}
  {{- $total = mulf (regexFind `[0-9]+` .) (get $factors (regexFind `[a-z]+` .)) | addf $total -}}
{{- end -}}
{{ $total }}
{{- end -}}

{{- define "memlift.max" -}}
{{- $text := .Values.defaults.max | toString | trim | lower -}}
{{- if hasSuffix "x" $text -}}
  {{- if lt (trimSuffix "x" $text | float64) 1.0 -}}
    {{- fail (printf "defaults.max: %s is below the container's own limit; write 1x or more" $text) -}}
  {{- end -}}
  {{ $text }}
{{- else -}}
  {{ include "memlift.quantity" (list "defaults.max" .Values.defaults.max) }}
{{- end -}}
{{- end -}}

{{- define "memlift.hold" -}}
{{- $text := trim .Values.defaults.hold -}}
{{- $milliseconds := include "memlift.milliseconds" $text | float64 -}}
{{- if or (lt $milliseconds 1000.0) (gt $milliseconds 300000.0) -}}
  {{- fail (printf "defaults.hold: %s is not between 1s and 5m" $text) -}}
{{- end -}}
{{ nospace $text }}
{{- end -}}

{{- define "memlift.lowerAfter" -}}
{{- $text := .Values.defaults.lowerAfter | lower | nospace -}}
{{- if and (ne $text "never") (lt (include "memlift.milliseconds" $text | float64) 1000.0) -}}
  {{- fail (printf "defaults.lowerAfter: %s is shorter than 1s; write a longer time, or never" $text) -}}
{{- end -}}
{{ $text }}
{{- end -}}

{{/* Empty without a cap. A cap of 0 is an error, not "none". */}}
{{- define "memlift.cap" -}}
{{- if and (not (kindIs "invalid" .Values.cap)) (toString .Values.cap | trim) -}}
{{ include "memlift.quantity" (list "cap" .Values.cap) }}
{{- end -}}
{{- end -}}

{{/* Empty without a reserve: 0 in any unit, or observe mode, which still refuses a bad size. */}}
{{- define "memlift.reserve" -}}
{{- if .Values.reserve | default 0 | toString | regexMatch `^[\s0.]*[1-9]` -}}
  {{- $quantity := include "memlift.quantity" (list "reserve" .Values.reserve) -}}
  {{- if include "memlift.enforces" . -}}
    {{ $quantity }}
  {{- end -}}
{{- end -}}
{{- end -}}
