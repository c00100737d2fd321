PYTHON ?= python3
SOURCE = mcpweir authz core fuzz gateway policies scanners

.PHONY: demo test lint bench compiled clean

demo: .venv-demo/installed
	@.venv-demo/bin/mcpweir demo

test: compiled
	.venv/bin/pytest -n 3 --dist loadfile

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	.venv/bin/bandit -q -r $(SOURCE)

bench: compiled
	npm install --prefix benchmarks --no-package-lock --no-audit --no-fund
	.venv/bin/python -m benchmarks.tokens
	.venv/bin/python -m benchmarks.refresh
	.venv/bin/python -m benchmarks.verifier
	.venv/bin/python -m benchmarks.footprint
	.venv/bin/python -m benchmarks.revocation
	.venv/bin/python -m benchmarks.crashes
	.venv/bin/python -m benchmarks.floods
	.venv/bin/python -m benchmarks.scale
	.venv/bin/python -m benchmarks.operations
	.venv/bin/python -m benchmarks.gateway
	.venv/bin/python -m benchmarks.decisions
	.venv/bin/python -m benchmarks.growth
	.venv/bin/python -m benchmarks.private_data
	.venv/bin/python -m benchmarks.scan_source
	.venv/bin/python -m benchmarks.fuzz_speed
	.venv/bin/python -m benchmarks.fuzz_real
	.venv/bin/python -m benchmarks.fuzz_planted notebook
	.venv/bin/python -m benchmarks.fuzz_planted depot
	.venv/bin/python -m benchmarks.shields
	.venv/bin/python -m benchmarks.shield_costs

# Tests and benchmarks start many processes. Where Python may not write bytecode, each would compile the source anew.
compiled: .venv/installed
	.venv/bin/python -m compileall -q $(SOURCE) tests/support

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
