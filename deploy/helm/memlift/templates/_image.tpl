{{/* Joins the parts of `image`. The repository may hold the registry, the tag and the digest too. */}}

{{/* (list ROOT NAME) -> NAME with its registry. */}}
{{- define "memlift.imageName" -}}
{{- $values := (first .).Values -}}
{{- $name := last . -}}
{{- $registry := regexReplaceAll `/+$` $values.image.registry "" -}}
{{- $hasHost := regexMatch `^(localhost|[^/]*[.:][^/]*)/` $name -}}
{{- /* Any other registry is a mirror, which keeps an image under its first host. */ -}}
{{- if and $hasHost (or (has $registry (list "" "localhost" $values.chartImage.registry)) (hasPrefix (print $registry "/") $name)) -}}
  {{ $name }}
{{- else if $registry -}}
  {{ $registry }}/{{ $name }}
{{- else -}}
  {{- /* It would be pulled from a public registry, and run as root on every node. */ -}}
  {{- fail (printf "image.registry: it is empty, and the repository %s names no host; name the registry that holds the image" $name) -}}
{{- end -}}
{{- end -}}

{{- define "memlift.imageReference" -}}
{{- $image := .Values.image -}}
{{- range $key, $text := pick $image "registry" "repository" -}}
  {{- if contains "://" $text -}}
    {{- fail (printf "image.%s: %s has a scheme; write %s" $key $text (splitList "://" $text | last)) -}}
  {{- end -}}
{{- end -}}
{{- $digest := regexFind `@.*` $image.repository -}}
{{- $tag := trimSuffix $digest $image.repository | regexFind `:[^:/]*$` -}}
{{- $name := trimSuffix (print $tag $digest) $image.repository | trimAll "/" | required "image.repository: it is blank; name the image, or leave the value out" -}}
{{- $version := dict "tag" (trimPrefix ":" $tag) "digest" (trimPrefix "@" $digest) -}}
{{- range $key, $text := pick $image "tag" "digest" -}}
  {{- $named := get $version $key -}}
  {{- if and $text $named (ne $text $named) -}}
    {{- fail (printf "image.%s: it is %s, but image.repository names %s; keep one of them" $key $text $named) -}}
  {{- end -}}
  {{- $_ := set $version $key ($text | default $named) -}}
{{- end -}}
{{- include "memlift.imageName" (list . $name) -}}
{{- with $version.digest -}}
  {{- $hex := lower . | trimPrefix "@" | trimPrefix "sha256:" | regexFind `^[0-9a-f]{64}$` -}}
  @sha256:{{ required (printf "image.digest: %q is not a digest; write sha256: and 64 hex digits" .) $hex }}
{{- else -}}
  {{- $tag = $version.tag | default .Chart.AppVersion -}}
  {{- /* Tools that pin images write TAG@DIGEST here. */ -}}
  :{{ regexFind `^\w[-.\w]{0,127}(@sha256:[0-9a-f]{64})?$` $tag | required (printf "image.tag: %q is not a tag; use letters, digits, dots, hyphens and underscores" $tag) }}
{{- end -}}
{{- end -}}
