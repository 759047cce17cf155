{{- define "tensord.args" -}}
- "--listen={{ .Values.bindAddress }}:7411"
- "--http={{ .Values.bindAddress }}:7412"
- --memory={{ include "tensord.memory" . }}
{{- with .Values }}
- --drain-delay={{ int .drain.delaySeconds }}s
- --drain-timeout={{ int .drain.timeoutSeconds }}s
- --device=cpu
{{- if int .gpu.count }}
- --device=cuda
- --kernel-cache=/tmp/kernels
{{- end }}
{{- if or .tenants .configSecret }}
- --config=/etc/tensord/config/tensord.yaml
{{- end }}
{{- if .tls.secret }}
- --tls-cert=/etc/tensord/tls/tls.crt
- --tls-key=/etc/tensord/tls/tls.key
{{- end }}
{{- if .tls.verifyClients }}
- --tls-client-ca=/etc/tensord/tls/ca.crt
{{- end }}
{{- if .insecure }}
- --insecure
{{- end }}
{{- if .models.volume }}
- --models=/mnt/models
{{- end }}
{{- if .state.enabled }}
- --state-dir=/var/lib/tensord/state
{{- end }}
{{- range $key, $given := .settings }}
{{- range kindIs "slice" $given | ternary $given (list $given) }}
{{- /* JSON keeps a large number whole, and $$ keeps Kubernetes from expanding $(NAME). */}}
{{- $text := kindIs "string" . | ternary (toString .) (toJson .) | replace "$" "$$" }}
- {{ printf "--%s=%s" (replace "_" "-" $key) $text | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the values, the probe's name and its path. The kubelet has no client certificate. */}}
{{- define "tensord.probe" -}}
{{- $values := index . 0 -}}
{{ index . 1 }}Probe:
  {{- if $values.tls.verifyClients }}
  tcpSocket: {port: http}
  {{- else }}
  httpGet:
    path: /v2/health/{{ index . 2 }}
    port: http
    scheme: {{ empty $values.tls.secret | ternary "HTTP" "HTTPS" }}
  {{- end }}
  {{- get $values.probes (index . 1) | toYaml | nindent 2 }}
{{- end -}}

{{- define "tensord.container" -}}
{{- $gpus := int .Values.gpu.count -}}
{{- $tag := .Values.image.tag | default (print .Chart.AppVersion (eq $gpus 0 | ternary "" "-cuda")) -}}
{{- $resources := deepCopy .Values.resources -}}
{{- if $gpus }}{{ $_ := set $resources.limits .Values.gpu.resource $gpus }}{{ end -}}
name: tensord
command: [tensord]
args: {{- include "tensord.args" . | nindent 2 }}
{{- with .Values }}
image: {{ printf "%s:%s" .image.repository $tag | quote }}
imagePullPolicy: {{ .image.pullPolicy }}
ports:
  - {name: grpc, containerPort: 7411}
  - {name: http, containerPort: 7412}
{{ include "tensord.probe" (list . "startup" "live") }}
{{ include "tensord.probe" (list . "readiness" "ready") }}
{{ include "tensord.probe" (list . "liveness" "live") }}
resources: {{ toJson $resources }}
securityContext: {{ toJson .securityContext }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with .extraEnv }}
env: {{ toJson . }}
{{- end }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if or .tenants .configSecret }}
  - {name: config, mountPath: /etc/tensord/config, readOnly: true}
  {{- end }}
  {{- if .tls.secret }}
  - {name: tls, mountPath: /etc/tensord/tls, readOnly: true}
  {{- end }}
  {{- if .models.volume }}
  - {name: models, mountPath: /mnt/models, readOnly: true, subPath: {{ quote .models.subPath }}}
  {{- end }}
  {{- if .state.enabled }}
  - {name: state, mountPath: /var/lib/tensord}
  {{- end }}
  {{- range .extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "tensord.pod" -}}
{{- $name := include "tensord.name" . -}}
containers:
  - {{ include "tensord.container" . | indent 4 | trim }}
{{- with .Values }}
automountServiceAccountToken: false
# Else a Service's address would become variables that begin with TENSORD_.
enableServiceLinks: false
terminationGracePeriodSeconds: {{ add .drain.delaySeconds .drain.timeoutSeconds 5 }}
securityContext: {{ toJson .podSecurityContext }}
{{- with .image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- if or .tenants .configSecret }}
  - {name: config, secret: {secretName: {{ .configSecret | default (print $name "-tenants") | quote }}}}
  {{- end }}
  {{- with .tls.secret }}
  - {name: tls, secret: {secretName: {{ quote . }}}}
  {{- end }}
  {{- with .models.volume }}
  - {{ merge (dict "name" "models") . | toJson }}
  {{- end }}
  {{- range .extraVolumes }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
{{- end -}}
