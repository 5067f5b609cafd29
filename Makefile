PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv installs several times as fast as pip. Without bytecode, a read-only Python compiles pandas at every start.
INSTALL := $(if $(shell command -v uv),uv pip install --compile-bytecode --python $(BIN)/python,$(BIN)/python -m pip install)
# Runs a command in the environment, with the Java that `make java` fetched if it had to.
RUN := sh -c 'test ! -d "$$0/java/lib/jvm" || export JAVA_HOME="$$0/java/lib/jvm"; \
	PATH="$(abspath $(BIN)):$$PATH" exec "$$@"' "$(CURDIR)/.tools"
NODE_TOOLS := tests/node_modules/.installed

.PHONY: help demo test test-cluster lint benchmark java chromium postgres

help:
	@echo "make demo          the forest, the gain chart and a tree on public data, then a query"
	@echo "make test          the tests"
	@echo "make test-cluster  the slow tests: spark-submit, Connect, S3, faults, installs"
	@echo "make lint          ruff, mypy, the import rules, and Biome for the report's scripts"
	@echo "make benchmark     every benchmark, or one with ONLY=NAME; this takes hours"

demo: $(VENV)/.has-demo java
	@$(RUN) python docs/demo.py

test: $(VENV)/.has-dev $(NODE_TOOLS) java chromium
	@$(RUN) pytest -q -n 2 --dist loadfile $(ARGS)

test-cluster: $(VENV)/.has-dev java postgres
	@$(RUN) pytest -q -m cluster $(ARGS)

lint: $(VENV)/.has-dev $(NODE_TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	tests/node_modules/.bin/biome check --error-on-warnings --config-path tests lib/treegauge/render/assets/*.js

BENCHMARKS = $(if $(ONLY),tests/benchmarks/$(ONLY).py,$(shell grep -l '^if __name__' tests/benchmarks/*.py))

benchmark: $(VENV)/.has-dev java
	@status=0; for script in $(BENCHMARKS); do \
		printf '\n## %s\n\n' "$$script"; $(RUN) python "$$script" $(ARGS) || status=1; \
	done; exit $$status

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15 or later is needed: make PYTHON=python3.15 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	@echo "Installing treegauge[$*] into $(VENV). The first time takes a few minutes."
	@$(INSTALL) -q -e ".[$*]"
	@touch $@

$(NODE_TOOLS): tests/package.json
	@command -v npm >/dev/null || { echo "The report's checks need Node.js 26 or later, with npm." >&2; exit 1; }
	cd tests && npm install --loglevel error
	@touch $@

java:
	@test -d .tools/java/lib/jvm || "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" --version 2>/dev/null | grep -Eq '^[a-z]+ (1[7-9]|[2-9][0-9])' \
		|| { conda=$$(command -v micromamba || command -v mamba || command -v conda) && echo "Getting Java from conda-forge." \
			&& "$$conda" create -q -y --override-channels -c conda-forge -p "$(CURDIR)/.tools/java" openjdk=17 >/dev/null; } \
		|| { echo "Spark needs Java 17 or later: apt install openjdk-17-jre-headless, or brew install openjdk@17." >&2; exit 1; }

chromium:
	@test -n "$$TREEGAUGE_CHROMIUM" || command -v chromium >/dev/null || command -v chromium-browser >/dev/null \
		|| { test "$$(id -u)" = 0 && apt-get update -qq && apt-get install -y -qq chromium >/dev/null; } \
		|| { echo "The report's tests need Chromium: apt install chromium, or set TREEGAUGE_CHROMIUM to Chrome's path." >&2; exit 1; }

# Root takes Debian's, since the server must run as another user, who may not reach this folder.
postgres:
	@command -v pg_ctl >/dev/null || ls /usr/lib/postgresql/*/bin/pg_ctl >/dev/null 2>&1 || test -d .tools/postgres/bin \
		|| { test "$$(id -u)" = 0 && apt-get update -qq && apt-get install -y -qq postgresql >/dev/null; } \
		|| { conda=$$(command -v micromamba || command -v mamba || command -v conda) \
			&& "$$conda" create -q -y --override-channels -c conda-forge -p "$(CURDIR)/.tools/postgres" postgresql >/dev/null; } \
		|| { echo "The SQL tests need PostgreSQL: apt install postgresql, or brew install postgresql." >&2; exit 1; }
