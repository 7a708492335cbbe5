PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmark

demo: .venv/with-core
	rm -rf demo
	$(BIN)/cohortlens demo --out demo

test: .venv/with-test
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-docs
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site

benchmark: .venv/with-benchmark
	$(BIN)/python benchmarks/run.py $(ONLY)

.venv/with-core: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/with-%: .venv/with-core
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
