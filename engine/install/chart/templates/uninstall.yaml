{{- $base := include "finlua.base" . | fromJson }}
{{- /*
Applied as an ordinary object, this Job would take the keys off at installation. So only Helm's own install
and Argo CD render it, which know the cluster's kinds as `helm template` does not; and Kustomize drops it.
*/}}
{{- if and .Values.uninstall.enabled (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- $annotations := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "config.kubernetes.io/local-config" "true" }}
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
