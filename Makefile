PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run test test-physics test-platform test-system lint bench pins

run: $(INSTALLED)
	$(BIN)/qubitune run tuneup --chip twin-64

install: $(INSTALLED)

# Two halves, side by side. Only the second starts Ray.
test: $(INSTALLED)
	$(MAKE) --jobs 2 --keep-going --output-sync --no-print-directory test-physics test-platform

PHYSICS := $(addprefix tests/,tasks hardware backends graph ledger released api/web api/results)

test-physics: $(INSTALLED)
	$(BIN)/pytest --in-memory $(PHYSICS)

test-platform: $(INSTALLED)
	$(BIN)/pytest --in-memory $(addprefix --ignore ,$(PHYSICS) tests/system)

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
