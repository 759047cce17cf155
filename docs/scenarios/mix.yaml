# Small and large requests together, at a steady rate, with limits for CI.
name: Mixed traffic
rate: 1000
arrival: poisson
duration: 20s
shape: 1024

mix:
  - op: add
    weight: 6
    dtypes: [f32, f16]
  - op: mul
    weight: 2.5
    inputs: [{dtype: i32, range: [-1000, 1000]}, 3]
  - name: row sums
    op: sum
    attributes: {axis: 1}
    shapes: [16x256, 128x256]
  - name: activation
    program: sum(gelu(x * 1.5 + bias), axis=1)
    weight: 0.5
    inputs:
      x: {shape: [64, 768]}
      bias: {shape: 768, data: resident}
    thresholds: [p99 < 50ms]

thresholds:
  - p99 < 20ms
  - rps >= 950
