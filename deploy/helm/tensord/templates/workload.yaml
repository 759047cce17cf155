apiVersion: apps/v1
kind: {{ include "tensord.kind" . }}
metadata: {{- include "tensord.metadata" (list . "" nil) | nindent 2 }}
spec:
  {{- if eq .Values.autoscaling.mode "none" }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "tensord.selector" . | nindent 6 }}
  {{- if .Values.state.enabled }}
  serviceName: {{ include "tensord.name" . }}-pods
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ toJson .Values.state.size }}}}
        {{- with .Values.state.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else if .Values.strategy }}
  strategy: {{ toJson .Values.strategy }}
  {{- end }}
  template:
    metadata:
      labels: {{ merge (include "tensord.selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/tenants" (toJson .Values.tenants | sha256sum)) .Values.podAnnotations | toJson }}
    spec: {{- mergeOverwrite (include "tensord.pod" . | fromYaml) .Values.podSpec | toYaml | nindent 6 }}
