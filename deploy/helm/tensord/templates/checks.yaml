{{- /* Refuses values with which the pods would not start, or a part would silently do nothing. */ -}}
{{- with .Values }}
{{- $tenants := or .tenants .configSecret }}
{{- if not .image.repository }}
  {{- fail "set image.repository to where you pushed the image that deploy/docker/Dockerfile builds" }}
{{- else if not (or .insecure (and $tenants .tls.secret)) }}
  {{- fail "tensord serves other hosts only with TLS and tenants: set tls.secret and either tenants or configSecret, or else insecure=true" }}
{{- else if and .tenants .configSecret }}
  {{- fail "set only one of tenants and configSecret" }}
{{- else if and .tls.verifyClients (not .tls.secret) }}
  {{- fail "tls.verifyClients needs tls.secret" }}
{{- else if hasKey .resources.limits .gpu.resource }}
  {{- fail "ask for GPUs with gpu.count, which also picks the image and the devices" }}
{{- else if and .models.subPath (not .models.volume) }}
  {{- fail "models.subPath needs models.volume" }}
{{- else if and .state.enabled (ne .autoscaling.mode "none") }}
  {{- fail "state.enabled and autoscaling do not go together: a pod that goes takes its durable tensors along" }}
{{- else if and .state.enabled .strategy }}
  {{- fail "strategy is a Deployment's, and state.enabled makes a StatefulSet" }}
{{- else if not (regexMatch "^[a-z]" (include "tensord.name" $)) }}
  {{- fail "a Service's name must begin with a letter: rename the release, or set fullnameOverride" }}
{{- else if gt (int .autoscaling.minReplicas) (int .autoscaling.maxReplicas) }}
  {{- fail "autoscaling.minReplicas is above maxReplicas" }}
{{- else if and (eq .autoscaling.mode "keda") (not .autoscaling.keda.prometheus) }}
  {{- fail "set autoscaling.keda.prometheus to the URL of the Prometheus that scrapes the pods" }}
{{- else if and .serviceMonitor.enabled $tenants (not .serviceMonitor.tokenSecret) }}
  {{- fail "with tenants, /metrics needs an admin's token: set serviceMonitor.tokenSecret" }}
{{- else if and .serviceMonitor.tlsConfig (not .tls.secret) }}
  {{- fail "serviceMonitor.tlsConfig needs tls.secret" }}
{{- else if and .serviceMonitor.enabled .tls.verifyClients (not .serviceMonitor.tlsConfig) }}
  {{- fail "with tls.verifyClients, Prometheus needs a certificate: set serviceMonitor.tlsConfig" }}
{{- end }}
{{- $owned := dict "listen" "bindAddress" "http" "bindAddress" "config" "configSecret" "tenants" "tenants" "insecure" "insecure" "tls" "tls" "tls_cert" "tls" "tls_key" "tls" "tls_client_ca" "tls" "device" "gpu.count" "memory" "memory" "models" "models" "state_dir" "state" "drain_delay" "drain" "drain_timeout" "drain" }}
{{- range $key, $_ := .settings }}
  {{- with get $owned (replace "-" "_" $key) }}
    {{- fail (printf "the chart sets settings.%s itself: use the value %s" $key .) }}
  {{- end }}
{{- end }}
{{- end }}
