{{- $tls := not (empty .Values.tls.secret) }}
apiVersion: v1
kind: Service
metadata: {{- include "tensord.metadata" (list . "" (dict "app.kubernetes.io/component" "service")) | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  sessionAffinity: {{ .Values.service.sessionAffinity }}
  selector: {{- include "tensord.selector" . | nindent 4 }}
  # A mesh would take the ports' names to mean that there is no TLS.
  ports:
    - {name: grpc, port: {{ int .Values.service.grpcPort }}, targetPort: grpc, appProtocol: {{ ternary "tls" "grpc" $tls }}}
    - {name: http, port: {{ int .Values.service.httpPort }}, targetPort: http, appProtocol: {{ ternary "https" "http" $tls }}}
---
# Its name resolves to every ready pod, for a proxy or a client that balances calls itself.
apiVersion: v1
kind: Service
metadata: {{- include "tensord.metadata" (list . "-pods" nil) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "tensord.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7411, appProtocol: {{ ternary "tls" "grpc" $tls }}}
    - {name: http, port: 7412, appProtocol: {{ ternary "https" "http" $tls }}}
