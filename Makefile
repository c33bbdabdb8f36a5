# The lab is timing-sensitive and only one runs at a time.
.NOTPARALLEL:
.PHONY: help demo test test-long lint build unit e2e bench image manifest need-all need-lab

# Run by its path, so that it neither compiles nor waits for cargo's lock.
E2E = $(or $(CARGO_TARGET_DIR),target)/debug/e2e

# Under its own name, `make -n` would run the whole line, and with it the lab.
SUBMAKE = $(MAKE) --no-print-directory

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-10s %s\n", $$1, $$2 }'

demo: need-lab image ## send one burst through a pod with memlift and a pod without (root)
	cargo run -p memlift-e2e --bin demo

# A machine's first lab is mostly downloads, and a running lab leaves a third of two cores idle.
test: need-all ## everything that CI runs: unit, e2e and lint (root)
	scripts/beside.sh 'tests/lab/lab build' $(SUBMAKE) build unit
	scripts/beside.sh 'nice -n 19 $(SUBMAKE) lint' $(E2E) '$(or $(ONLY),quick::)'

test-long: need-lab build ## the wide simulator run, installs outside the checkout, and the slow end-to-end tests (root)
	@scripts/require.sh tools prometheus
	cargo test -p memlift-sim --test histories --locked -- --ignored
	scripts/check-install
	tests/lab/lab build
	tests/lab/programs build
	scripts/build-previous-release.sh
	$(E2E) long::

lint: ## check the Rust code, the scripts, the chart, the alerts and the workflows
	@scripts/require.sh build rust-linters tools prometheus
	cargo fmt --all --check
	scripts/lint-shell.sh
	scripts/lint-chart.sh
	scripts/test-chart.sh
	scripts/manifest.sh --check
	scripts/lint-metrics.sh
	scripts/lint-workflows.sh
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo check --workspace --all-targets --locked

# Every cargo command of `make test` selects the whole workspace with its tests. Another selection
# would give the dependencies other features, and compile them again.
build: ## build the tests, and target/memlift-test.tar for the lab
	@scripts/require.sh build
	cargo build --workspace --all-targets --locked
	scripts/image.sh --test

unit: ## the quick tests, which need no cluster
	@scripts/require.sh build
	cargo test --workspace --locked

e2e: need-lab build ## the quick end-to-end tests on the lab, or those that match ONLY=... (root)
	$(E2E) '$(or $(ONLY),quick::)'

bench: need-lab image ## the benchmarks, on the lab, into target/bench (root, about 20 minutes)
	cargo run -p memlift-bench -- run

image: ## build target/memlift.tar, without Docker
	@scripts/require.sh build
	scripts/image.sh

manifest: ## render deploy/manifest/memlift.yaml from the chart
	@scripts/require.sh tools
	scripts/manifest.sh

# These come first, so that a missing prerequisite is named before any long build.
need-all:
	@scripts/require.sh build rust-linters tools prometheus lab

need-lab:
	@scripts/require.sh build lab
