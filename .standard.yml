ruby_version: 3.1
ignore:
  - "build/**/*"
  - "node_modules/**/*"
