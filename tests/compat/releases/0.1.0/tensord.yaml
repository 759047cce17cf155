# Every key. The tokens are in ann.token and bob.token, and open nothing else.
format: 1
listen: [127.0.0.1:0, unix:grpc.sock]
http: 127.0.0.1:0
insecure: no
tls: {cert: server.pem, key: server.key, client_ca: ca.pem}
device: cpu
threads: 1
memory: 256MiB
gpu_memory: 1 GB
max-message: 8M
max_queued: 100
max_isa: baseline
models: models
model_name: unused
plugin: [plugin.so]
state_dir: state
kernel_cache: kernels
client_timeout: 1m30s
drain_delay: 0s
drain_timeout: 20s
log_level: info
log_format: json
tenants:
  - name: ann
    token_sha256: c6d13d67cf4f6524c08960fa41d6340caa02ae14de5df6550f078350aa0946b3
    admin: true
    weight: 2.5
  - &limited
    name: bob
    token_sha256: [9e667643bd294a83ea488dc2f41d02626a5a3632c39ea043f2494f5b87348b30]
    memory: {cpu: 2MiB, cuda: 1GiB, "cuda:1": 0}
    max_lease: 1h
    max_queued: 8
    max_sessions: 1
    max_compilations: 2
    max_durable: 1k
  - {<<: *limited, name: legacy, token_sha256: [], anonymous: true, memory: 1MiB}
