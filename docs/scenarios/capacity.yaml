# The highest rate at which 99% of the requests take no more than 5 ms.
name: Capacity
arrival: poisson
shape: 32x384
mix:
  - name: normalise
    program: x / sqrt(sum(x * x, axis=-1, keepdims=True))
search: {p99: 5ms, min_rate: 500}
