# Does one tenant's heavy work slow the other's small calls, and do they recover from a spike?
name: Two tenants and a spike

tenants:
  - name: search  # Add token_file or token_env to give a tenant its own token.
    thresholds: [p99 < 50ms]
  - name: batch

mix:
  - name: nearest row
    tenant: search
    weight: 19
    program: argmax(sum(table * query, axis=1))
    inputs:
      table: {shape: 512x64, data: resident, range: [-1, 1]}
      query: {shape: 64, range: [-1, 1]}
  - op: silu
    tenant: batch
    shape: 512x1024
    data: resident
    output: resident

stages:
  - {ramp: 5s, rate: 1000}
  - {hold: 10s, name: before}
  - {spike: 2s, rate: 5000}
  - {hold: 10s, name: after}
