PYTHON ?= python3
BIN := .venv/bin

# pip compiles nothing, so Python keeps the bytecode of the modules that are used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest lint environment lock

demo: environment
	$(BIN)/synth kws yes no --per-word 800 --out data/yes-no

# mypy uses one core, and pytest's last files leave one idle, so the two run side by side.
test: environment
	$(MAKE) --jobs 2 --output-sync lint pytest

pytest: environment
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

environment: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Pins the newest versions, for every platform. `make lock UPGRADE=` only follows a change of pyproject.toml.
UPGRADE ?= --upgrade
lock:
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet --upgrade uv
	build/uv/bin/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 $(UPGRADE) \
		--quiet --no-annotate --custom-compile-command "make lock" --output-file requirements.lock
