{{- $base := include "finlua.base" . | fromJson }}
{{- range $object := concat $base.objects (ternary $base.scriptsFrom.objects list .Values.scriptsFrom.enabled) }}
  {{- if eq .kind "ServiceAccount" }}
    {{- with $.Values.serviceAccount.annotations }}
      {{- $_ := set $object.metadata "annotations" (mergeOverwrite (or $object.metadata.annotations dict) .) }}
    {{- end }}
  {{- else if eq .kind "ConfigMap" }}
    {{- range $key, $file := .data }}{{ $_ := set $object.data $key ($.Files.Get $file) }}{{ end }}
    {{- range $key, $file := .binaryData }}{{ $_ := set $object.binaryData $key ($.Files.Get $file | b64enc) }}{{ end }}
  {{- else if eq .kind "Deployment" }}
    {{- $_ := set .spec "replicas" $.Values.replicas }}
    {{- $_ = set .spec.template.metadata.labels "app.kubernetes.io/part-of" $base.name }}
    {{- $_ = include "finlua.applyValues" (list $ .spec.template $.Values.extraArgs) }}
    {{- if $.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- toYaml .metadata | nindent 2 }}
spec:
  maxUnavailable: 1
  selector: {{- toYaml .spec.selector | nindent 4 }}
    {{- end }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
