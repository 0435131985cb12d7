PYTHON ?= python3
BIN := .venv/bin
UV ?= $(BIN)/uv
JS_BIN := $(CURDIR)/bridge/node_modules/.bin
BRIDGE := sidecar/_bridge/index.js
HARNESSES := tests/harnesses/node_modules/.stamp
OLD_DSH := .venv/dsh-0.1.5/bin/dsh

.PHONY: run demo test quick lint lowest bench faults wheel

run: .venv/.demo $(BRIDGE)
	$(BIN)/sidecar install
	$(BIN)/sidecar run

demo: .venv/.demo $(BRIDGE)
	$(BIN)/sidecar demo

test: .venv/.dev $(BRIDGE) $(HARNESSES) $(OLD_DSH)
	cd bridge && npm test
	$(BIN)/python -m compileall -q sidecar policies
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

quick: lint
	$(BIN)/pytest -n 2 -p tests.quick $(ARGS)

lint: .venv/.dev $(BRIDGE)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd bridge && npm run lint
	cd sidecar && $(JS_BIN)/biome check host/clients/js host/clients/node harnesses/claude_code/mod harnesses/opencode/plugin
	$(JS_BIN)/tsc -p sidecar/harnesses/claude_code/mod
	$(JS_BIN)/tsc -p sidecar/harnesses/opencode/plugin

# Runs the product on the lowest version of each dependency that pyproject.toml allows.
lowest: .venv/.dev $(BRIDGE)
	scratch="$$(mktemp -d)" && trap 'rm -rf "$$scratch"' EXIT && \
	$(UV) venv --quiet --python $(BIN)/python "$$scratch" && \
	$(UV) pip install --python "$$scratch" --resolution lowest-direct --editable . && \
	COMMAND_UNDER_TEST="$$scratch/bin/sidecar" $(BIN)/pytest tests/test_dependencies.py

bench: .venv/.dev $(BRIDGE) $(HARNESSES)
	$(BIN)/python -m tests.bench $(ARGS)

faults: .venv/.dev $(BRIDGE)
	$(BIN)/python -m tests.faults $(ARGS)

wheel: .venv/.dev
	$(BIN)/hatchling build -t wheel

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo .venv/.dev: .venv/.%: pyproject.toml | $(BIN)/python bridge/node_modules/.stamp
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

bridge/node_modules/.stamp: bridge/package-lock.json
	cd bridge && npm ci
	touch $@

$(OLD_DSH): | .venv/.dev
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv/dsh-0.1.5
	$(UV) pip install --quiet --python .venv/dsh-0.1.5 deepseek-harness-runtime-bin==0.1.5rc1

$(HARNESSES): tests/harnesses/package-lock.json
	cd tests/harnesses && npm ci --ignore-scripts
	touch $@

$(BRIDGE): bridge/node_modules/.stamp bridge/build.js config/web.patch.yml $(shell find bridge/src bridge/web bridge/page -type f)
	cd bridge && node build.js
