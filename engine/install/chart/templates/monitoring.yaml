{{- $base := include "finlua.base" . | fromJson }}
{{- $metadata := dict "name" $base.name "namespace" .Release.Namespace "labels" (merge dict $base.labels .Values.monitoring.labels) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: v1
kind: Service
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  clusterIP: None
  # An engine that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: finlua
    app.kubernetes.io/part-of: {{ quote $base.name }}
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- toYaml $base.labels | nindent 6 }}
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
