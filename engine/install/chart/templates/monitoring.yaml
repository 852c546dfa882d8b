{{- $base := include "finlua.base" . | fromJson }}
{{- /* Not by app.kubernetes.io/instance, which Argo CD overwrites if it tracks by label. */}}
{{- $selected := dict "app.kubernetes.io/name" "finlua" "app.kubernetes.io/part-of" $base.name }}
{{- $metadata := dict "name" $base.name "namespace" .Release.Namespace "labels" (merge dict $selected $base.labels .Values.monitoring.labels) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  clusterIP: None
  # An engine that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector: {{- toYaml $selected | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- toYaml $selected | nindent 6 }}
  endpoints:
    - { port: http, path: /metrics }
{{- end }}
{{- if .Values.monitoring.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
