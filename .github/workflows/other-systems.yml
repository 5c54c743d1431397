# What .ci/run cannot reach: macOS, and Ruby's development branch. This workflow has not been run yet.
name: Other systems

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 * * 1"

permissions:
  contents: read

jobs:
  macos:
    strategy:
      fail-fast: false
      matrix:
        ruby: ["3.3", "3.4", "4.0"]
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: ${{ matrix.ruby }}
      - run: make -j3 extension
      - run: ruby tools/run_tests.rb test/sampler

  ruby-head:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: head
      - run: bin/setup build
      - run: make -j4 extension test-programs
      - run: ruby tools/run_tests.rb test/sampler test/outside/snapshot_test.rb test/outside/record_test.rb
