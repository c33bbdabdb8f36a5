{{/*
What the cluster can do; each is "true" or empty. Helm knows kinds such as v1/Pod only when it
has asked a cluster. Without one (`helm template`), assume a current cluster.
*/}}

{{- define "memlift.hasAdmissionPolicies" -}}
{{- $apis := .Capabilities.APIVersions -}}
{{- if or (not ($apis.Has "v1/Pod")) ($apis.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") -}}
true
{{- end -}}
{{- end -}}

{{- define "memlift.hasNativeSidecars" -}}
{{- if or (not (.Capabilities.APIVersions.Has "v1/Pod")) (semverCompare ">=1.29-0" .Capabilities.KubeVersion.Version) -}}
true
{{- end -}}
{{- end -}}
