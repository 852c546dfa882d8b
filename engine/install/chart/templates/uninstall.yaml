{{- $base := include "finlua.base" . | fromJson }}
{{- $annotations := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- if .Values.uninstall.enabled }}
{{- /* Helm replaces each binding of a policy that adds keys with one that binds nothing, before the Job runs. */}}
{{- range $base.objects }}
{{- if eq .kind "MutatingAdmissionPolicyBinding" }}
{{- $_ := set .metadata "annotations" (merge (dict "helm.sh/hook-weight" "-1") $annotations) }}
{{- $_ = set .spec "policyName" (print "none." .metadata.name) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- $name := print $base.name "-uninstall" }}
{{- $labels := merge (dict "app.kubernetes.io/instance" $name) $base.labels }}
{{- $template := dict "metadata" (dict "labels" $labels) "spec" (set $base.uninstall "restartPolicy" "Never") }}
{{- $_ := include "finlua.applyValues" (list . $template (list (print "--timeout=" (int .Values.uninstall.timeout)))) }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- toYaml (dict "name" $name "namespace" .Release.Namespace "labels" $base.labels "annotations" $annotations) | nindent 2 }}
spec:
  backoffLimit: 0
  template: {{- toYaml $template | nindent 4 }}
{{- end }}
