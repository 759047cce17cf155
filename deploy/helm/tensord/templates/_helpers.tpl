{{/* Short enough for what a StatefulSet and the headless Service add to it. */}}
{{- define "tensord.name" -}}
{{- $name := contains "tensord" .Release.Name | ternary .Release.Name (print .Release.Name "-tensord") -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "tensord.selector" -}}
app.kubernetes.io/name: tensord
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes the root, a suffix for the name, and more labels, which win. */}}
{{- define "tensord.metadata" -}}
{{- $root := index . 0 -}}
{{- $labels := include "tensord.selector" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
name: {{ print (include "tensord.name" $root) (index . 1) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels: {{ index . 2 | default dict | mergeOverwrite $labels | toJson }}
{{- end -}}

{{- define "tensord.kind" -}}
{{- .Values.state.enabled | ternary "StatefulSet" "Deployment" -}}
{{- end -}}

{{/* It is empty unless there can be more than one pod. */}}
{{- define "tensord.several" -}}
{{- if or (ne .Values.autoscaling.mode "none") (gt (int .Values.replicas) 1) }}yes{{ end -}}
{{- end -}}

{{/* Selects this release's series, as its ServiceMonitor labels them. */}}
{{- define "tensord.series" -}}
job="{{ include "tensord.name" . }}",namespace="{{ .Release.Namespace }}"
{{- end -}}

{{/* The bytes of a quantity that the schema has admitted. */}}
{{- define "tensord.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $text := toJson . | trimAll "\"" -}}
{{- mulf (regexFind "^[0-9.]+" $text) (get $units (regexFind "[a-zA-Z]*$" $text)) | int64 -}}
{{- end -}}

{{/* At worst the daemon holds twice --memory and 256 MiB. As much again is left for its code and
plans, and with GPUs 2 GiB more for pinned memory and CUDA's libraries. */}}
{{- define "tensord.memory" -}}
{{- $limit := include "tensord.bytes" .Values.resources.limits.memory | int64 -}}
{{- if .Values.memory -}}
  {{- $bytes := include "tensord.bytes" .Values.memory | int64 -}}
  {{- if ge $bytes $limit }}{{ fail "memory must be less than resources.limits.memory" }}{{ end -}}
  {{- $bytes -}}
{{- else -}}
  {{- $spare := eq (int .Values.gpu.count) 0 | ternary 512 2560 -}}
  {{- $mebibytes := div (sub (div $limit 1048576) $spare) 2 -}}
  {{- if lt $mebibytes 64 -}}
    {{- fail (printf "resources.limits.memory leaves too little for tensors: raise it to %dMi or more, or set memory" (add $spare 128)) -}}
  {{- end -}}
  {{- $mebibytes }}MiB
{{- end -}}
{{- end -}}
