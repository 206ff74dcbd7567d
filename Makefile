PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run test test-physics test-platform test-console test-system lint bench pins

run: $(INSTALLED)
	$(BIN)/qubitune run tuneup --chip twin-64

install: $(INSTALLED)

# Side by side. Only the second starts Ray, and the third mostly waits for pages to refresh.
test: $(INSTALLED)
	$(MAKE) --jobs 3 --keep-going --output-sync --no-print-directory test-physics test-platform test-console

PHYSICS := $(addprefix tests/,tasks hardware backends graph ledger released api/results)
CONSOLE := tests/api/web

test-physics: $(INSTALLED)
	$(BIN)/pytest --in-memory $(PHYSICS)

test-platform: $(INSTALLED)
	$(BIN)/pytest --in-memory $(addprefix --ignore ,$(PHYSICS) $(CONSOLE) tests/system)

test-console: $(INSTALLED)
	$(BIN)/pytest --in-memory $(CONSOLE)

# Real installs, signals, kills and clusters: each test starts a Ray of its own.
test-system: $(INSTALLED)
	$(BIN)/pytest tests/system

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.targets

# After a change to the dependencies, in a fresh .venv.
pins: $(INSTALLED)
	$(BIN)/pip list --format=freeze --exclude qubitune --exclude pip --exclude setuptools > requirements-dev.txt

$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q qubitune
	touch $@
