# Where does the cost of a call stop mattering, and the cost of its bytes begin?
name: add, by size
concurrency: 4
duration: 3s
mix:
  - op: add
sweep:
  shape: 1024..1048576
