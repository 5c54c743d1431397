ruby_version: 3.1
ignore:
  - "build/**/*"
  - "node_modules/**/*"
  # Generated methods get made-up line numbers, so that each has its own.
  - "bench/workloads/*":
    - Style/EvalWithLocation
