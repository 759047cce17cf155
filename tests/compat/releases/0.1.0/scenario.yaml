format: 1
name: A sample
seed: 3
dtype: f64
shape: 2x3
range: [1, 2]
data: inline
output: inline
device: cpu
check: true
shared_memory: false
timeout: 1m
arrival: poisson
connections: 1
warmup: 0
max_errors: 0
tenants:
  - {name: ann, weight: 3, token_file: ann.token, thresholds: [errors < 1]}
  - {name: same, token_env: TENSORD_TOKEN}
mix:
  - {op: add, weight: 2, dtypes: [f32, f16], shapes: [4], tenant: ann}
  - {name: rows, op: sum, attributes: {axis: [1], keepdims: true}, shape: 4x2, tenant: same}
  - name: chain
    program: relu(x * k + bias)
    tenant: ann
    output: resident
    inputs: {x: {dtype: f32, range: [-1, 1]}, k: 1.5, bias: {shape: 3, data: resident}}
    thresholds: [error_rate < 0.1%]
  - {model: negate, version: 1, batch_size: 2, inputs: {x: {shape: 2x2, value: 1}}, tenant: ann}
stages:
  - {ramp: 20ms, rate: 1k, name: up}
  - {hold: 20ms, name: steady}
  - {spike: 20ms, rate: 2k, name: burst}
thresholds: [p99.9 < 1000s]
