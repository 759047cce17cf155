# tensord as a runtime of KServe. Set the image, and apply it in the namespace of the models.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: tensord
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  # Neither is selected by itself, so a service that names no runtime keeps the one that it has.
  supportedModelFormats:
    - {name: onnx, version: "1"}
    - {name: triton, version: "2"}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: registry.example.com/tensord:0.1.0
      command: [tensord]
      args:
        - --models=/mnt/models
        - --model-name={{.Name}}
        - --http=0.0.0.0:8080
        - --listen=0.0.0.0:9000
        # KServe's proxies speak plain HTTP to the pod. TLS and access are its gateway's job.
        - --insecure
        # Together under Kubernetes' default grace period of 30 s.
        - --drain-delay=5s
        - --drain-timeout=20s
        - --log-format=json
      # KServe's own probe only connects, and so would pass while the model loads.
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 2
      # Knative would point an httpGet here at the service's one port, which may be gRPC's.
      livenessProbe:
        exec:
          command:
            - bash
            - -c
            - >-
              exec 3<>/dev/tcp/127.0.0.1/8080 &&
              printf 'GET /v2/health/live HTTP/1.0\r\n\r\n' >&3 &&
              read -r _ status _ <&3 && test "$status" = 200
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 12
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
      # KServe may copy this to its downloader, which can need to write outside /mnt/models. So the
      # root is not read-only.
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
