{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "tensord.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tensord.selector" $ | nindent 6 }}
      app.kubernetes.io/component: service
  endpoints:
    - port: http
      path: /metrics
      interval: {{ quote .interval }}
      {{- with .tokenSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      {{- if $.Values.tls.secret }}
      {{- $ca := dict "secret" (dict "name" $.Values.tls.secret "key" "ca.crt") }}
      {{- $server := printf "%s.%s.svc" (include "tensord.name" $) $.Release.Namespace }}
      scheme: https
      tlsConfig: {{ .tlsConfig | default (dict "ca" $ca "serverName" $server) | toJson }}
      {{- end }}
{{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "tensord.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | replace `job="tensord"` (include "tensord.series" .) | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tensord.metadata" (list . "-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  tensord.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
