PYTHON ?= python3

.PHONY: demo test lint bench clean

demo: .venv-demo/installed
	@.venv-demo/bin/mcpweir demo

test: .venv/installed
	.venv/bin/pytest -n 2 --dist loadfile

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	.venv/bin/bandit -q -r mcpweir authz core fuzz gateway policies scanners

bench: .venv/installed
	npm install --prefix benchmarks --no-package-lock --no-audit --no-fund
	.venv/bin/python -m benchmarks.tokens
	.venv/bin/python -m benchmarks.refresh
	.venv/bin/python -m benchmarks.verifier
	.venv/bin/python -m benchmarks.footprint
	.venv/bin/python -m benchmarks.revocation
	.venv/bin/python -m benchmarks.crashes
	.venv/bin/python -m benchmarks.scale
	.venv/bin/python -m benchmarks.gateway
	.venv/bin/python -m benchmarks.decisions
	.venv/bin/python -m benchmarks.private_data
	.venv/bin/python -m benchmarks.scan_source
	.venv/bin/python -m benchmarks.fuzz_speed
	.venv/bin/python -m benchmarks.fuzz_real
	.venv/bin/python -m benchmarks.fuzz_planted notebook
	.venv/bin/python -m benchmarks.fuzz_planted depot
	.venv/bin/python -m benchmarks.shields
	.venv/bin/python -m benchmarks.shield_costs

clean:
	rm -rf .venv .venv-demo .tools tests/node/node_modules benchmarks/node_modules

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[test,lint]'
	touch $@
