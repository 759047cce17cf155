{{- if .Values.tenants }}
apiVersion: v1
kind: Secret
metadata: {{- include "tensord.metadata" (list . "-tenants" nil) | nindent 2 }}
data:
  tensord.yaml: {{ dict "tenants" .Values.tenants | toPrettyJson | b64enc }}
{{- end }}
