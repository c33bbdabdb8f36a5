# The lab is timing-sensitive and only one runs at a time.
.NOTPARALLEL:
.PHONY: help demo test test-long lint unit e2e bench image manifest need-all need-lab

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-10s %s\n", $$1, $$2 }'

demo: need-lab image ## send one burst through a pod with memlift and a pod without (root)
	cargo run -p memlift-e2e --bin demo

test: need-all lint unit e2e ## everything that CI runs: lint, unit and e2e (root)

test-long: need-lab image ## the slow end-to-end tests, and installs outside the checkout (root)
	@scripts/require.sh tools prometheus
	cargo run -p memlift-e2e --bin e2e -- long
	scripts/check-install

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
	cargo check --workspace --locked

unit: ## the quick tests, which need no cluster
	@scripts/require.sh build
	cargo test --workspace --locked

e2e: need-lab image ## the end-to-end tests, on the lab's cluster (root)
	cargo run -p memlift-e2e --bin e2e -- quick

bench: need-lab image ## the benchmarks, on the lab, into target/bench (root, up to 90 minutes)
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
