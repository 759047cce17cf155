{{- with .Values.autoscaling }}
{{- $target := dict "apiVersion" "apps/v1" "kind" (include "tensord.kind" $) "name" (include "tensord.name" $) }}
{{- $down := dict "stabilizationWindowSeconds" .scaleDownSeconds "policies" (list (dict "type" "Pods" "value" 1 "periodSeconds" 60)) }}
{{- if eq .mode "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "tensord.metadata" (list $ "" nil) | nindent 2 }}
spec:
  scaleTargetRef: {{ toJson $target }}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  behavior: {scaleDown: {{ toJson $down }}}
  metrics:
    - type: Pods
      pods:
        metric: {name: tensord_queue_depth}
        target: {type: AverageValue, averageValue: {{ toJson .queueDepth | quote }}}
{{- else if eq .mode "keda" }}
{{- $query := printf `sum(avg_over_time({__name__=~"tensord_jobs_queued|tensord_model_requests_waiting",%s}[1m]))` (include "tensord.series" $) }}
{{- /* With no series, KEDA reports an error and leaves the pods, where a 0 would take them away. */}}
{{- $metadata := dict "serverAddress" .keda.prometheus "query" $query "threshold" (toJson .queueDepth) "ignoreNullValues" "false" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "tensord.metadata" (list $ "" nil) | nindent 2 }}
spec:
  scaleTargetRef: {{ toJson $target }}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {scaleDown: {{ toJson $down }}}
  triggers:
    - {{ mergeOverwrite (dict "type" "prometheus" "metricType" "AverageValue" "metadata" $metadata) .keda.trigger | toYaml | indent 6 | trim }}
{{- end }}
{{- end }}
