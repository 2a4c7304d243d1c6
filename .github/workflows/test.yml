name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The lints, and the tests with the software devices installed and required.
  linux:
    runs-on: ubuntu-latest
    container: rust:bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup component add clippy rustfmt
      - run: apt-get update && apt-get install --yes --no-install-recommends python3-pip
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
          generate-run-shell: false
      - run: .ci/run

  others:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable --no-self-update
      - run: cargo test --workspace
      # New code is run at once by other cores, whose stale instruction caches no emulator shows.
      - if: matrix.os == 'macos-latest'
        run: cargo test --workspace --test kernels -- --test-threads 8 random_programs::agree::neon random_memory::agree::neon
        env:
          ANYLANE_REQUIRE: neon
          ANYLANE_SOAK: 20
