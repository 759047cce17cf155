# docs/kubernetes.md explains these. An install needs image.repository, and either TLS and tenants
# or insecure.

image:
  repository: ""
  # The default is the chart's appVersion, followed by -cuda if there are GPUs.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Not used with autoscaling.
replicas: 1

# As in the config file. These hold only the tokens' hashes.
tenants: []
# In their place, a Secret whose key tensord.yaml is a config file with tenants.
configSecret: ""
tls:
  # A Secret with tls.crt and tls.key.
  secret: ""
  # Admits only clients with a certificate from the CA in that Secret's ca.crt.
  verifyClients: false
# Starts without TLS or without tenants. With no tenants, whoever reaches a pod is an admin.
insecure: false

gpu:
  count: 0
  resource: nvidia.com/gpu

# Requests that are left out equal the limits. The daemon has a compute thread for each processor.
resources:
  limits:
    cpu: 2
    memory: 4Gi
# The daemon's --memory. The default is the most whose worst case stays under the limit above.
memory: ""

# More flags, by their keys in the config file: {max_queued: 256}. The daemon checks them when it
# starts. Like the chart's own flags, they win over configSecret's keys.
settings:
  log_format: json

models:
  # The source of any volume that has a repository. Without readOnly, the kubelet may give its
  # files to the pod's fsGroup: {persistentVolumeClaim: {claimName: models, readOnly: true}}.
  volume: {}
  subPath: ""

# Durable tensors. This makes the pods a StatefulSet, in which each has a volume of its own.
state:
  enabled: false
  size: 10Gi
  storageClass: ""

drain:
  # A pod that is told to stop serves on for so long, while the cluster stops sending to it,
  delaySeconds: 5
  # and then has so long for the calls in flight.
  timeoutSeconds: 25

probes:
  # A start loads the durable tensors and checks the GPUs. Only readiness waits for the models.
  startup: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300}
  readiness: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 3}
  # It must outlast the daemon's own restart after a GPU fault.
  liveness: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 12}

# "[::]" for IPv6.
bindAddress: 0.0.0.0
service:
  type: ClusterIP
  grpcPort: 7411
  httpPort: 7412
  # ClientIP sends all of a client's connections to one pod, where its session is.
  sessionAffinity: None
  annotations: {}

# It is made only if there can be several pods.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

autoscaling:
  # none, keda, or hpa, which needs an adapter that serves the metric tensord_queue_depth.
  mode: none
  minReplicas: 1
  maxReplicas: 4
  # The jobs and model requests that should wait at one pod, as the mean of a minute.
  queueDepth: 4
  # How long the queues must stay short before a pod goes, and its sessions with it.
  scaleDownSeconds: 600
  keda:
    prometheus: ""
    # More of the trigger, such as {authenticationRef: {name: x}, metadata: {authModes: bearer}}.
    trigger: {}

# The first two are for the Prometheus Operator, which may select them by their labels.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  # A Secret whose key token is an admin's token.
  tokenSecret: ""
  # The default trusts ca.crt of tls.secret, and expects the name SERVICE.NAMESPACE.svc.
  tlsConfig: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# The objects' name. The default is the release's, followed by -tensord unless it has that word.
fullnameOverride: ""
podAnnotations: {}
podLabels: {}
# A Deployment's. With no GPU to spare: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}.
strategy: {}
# More of the pod's spec, such as nodeSelector, tolerations, runtimeClassName or initContainers.
podSpec: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
