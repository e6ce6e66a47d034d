PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
LOCK := $(BIN)/uv pip compile --quiet --generate-hashes --no-header
PEER := tests/benchmarks/speed/peer-requirements
EMULATOR := tests/scenarios/emulator-requirements

export AWS_EC2_METADATA_DISABLED := true
export DO_NOT_TRACK := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: install demo test pooler browser interop rehearse check bench lock

install: $(VENV)/installed

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(VENV)/installed: requirements-dev.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --no-config --no-deps --require-hashes -r $<
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation -e .
	@touch $@

demo: install
	@rm -rf .demo
	@$(BIN)/stepwell init .demo >/dev/null
	cd .demo && ../$(BIN)/stepwell run "Where is order A1001?"
	cd .demo && ../$(BIN)/stepwell run "What time is it in Tokyo?"

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

pooler: install
	$(BIN)/pytest -m pooler tests/store tests/scenarios tests/tools/outside

browser: install
	$(BIN)/pytest -m browser tests/console

node_modules/.package-lock.json: package-lock.json
	npm ci --silent --no-audit --no-fund --no-update-notifier

interop: install node_modules/.package-lock.json
	$(BIN)/pytest -m interop --numprocesses 2 --dist loadfile

rehearse: install node_modules/.package-lock.json
	$(BIN)/pytest -m rehearsal --timeout 300 -o timeout_func_only=true

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(VENV)/peer
	$(BIN)/uv pip install --quiet --python $(VENV)/peer --compile-bytecode --require-hashes -r $(PEER).txt
	$(BIN)/python -m tests.benchmarks.speed $(abspath $(VENV))/peer/bin/python $(BENCH_OPTIONS)

lock: | $(BIN)/uv
	$(LOCK) --python $(BIN)/python --universal --python-version 3.11 --all-extras --group dev \
		pyproject.toml -o requirements-dev.txt
	$(LOCK) --python $(BIN)/python --universal --python-version 3.11 $(PEER).in -o $(PEER).txt
	$(LOCK) --python $(BIN)/python --universal --python-version 3.11 $(EMULATOR).in -o $(EMULATOR).txt
	for layer in layers/requirements/core.in layers/requirements/*.in; do \
		$(LOCK) --python $(BIN)/python --universal --python-version 3.12 --no-annotate \
			$$layer -o $${layer%.in}.txt || exit; \
	done
