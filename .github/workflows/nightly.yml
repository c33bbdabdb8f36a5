name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        # The tests run the debug build. The demo runs the image that is released.
        target: [test-long, demo]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The lab needs Debian, and root with the right to make a network namespace.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # One test installs from this repository's git URL, which a shallow clone cannot serve.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The checkout belongs to the runner's user, and the job runs as root.
      - run: git config --global --add safe.directory '*'
      - run: make ${{ matrix.target }}
        env:
          # Each run plays histories that no earlier one has.
          MEMLIFT_WIDE_RUN: ${{ github.run_id }}
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: histories-${{ matrix.target }}
          path: target/e2e
          if-no-files-found: ignore
