ruby_version: 3.1
ignore:
  - "build/**/*"
  - "node_modules/**/*"
  # Programs in other people's styles, whose answers name their lines.
  - "test/diagnosis/programs/*"
  # Generated methods get made-up line numbers, so that each has its own.
  - "bench/workloads/*":
    - Style/EvalWithLocation
