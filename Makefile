PYTHON ?= python3
BIN := .venv/bin
UV := build/uv/bin/uv

# uv compiles nothing, so Python keeps the bytecode of the modules that are used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test pytest gpu lint docs environment lock lowest

demo: environment
	$(BIN)/synth kws yes no --per-word 800 --out data/yes-no

# mypy uses one core, and pytest's last files leave one idle, so the two run side by side.
test: environment
	$(MAKE) --jobs 2 --output-sync lint docs pytest

pytest: environment
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# Every CUDA test and GPU benchmark, with no network: see docs/development.md. FLAGS=--tiny needs no GPU.
# With WHEELS=FOLDER, it uses $(PYTHON)'s own libraries and those wheels, and not .venv.
OUT ?= build/gpu
ifdef WHEELS
gpu:
	$(PYTHON) -m pip install --quiet --no-index --no-deps --no-build-isolation --upgrade \
		--target build/gpu-libraries $(wildcard $(WHEELS)/*.whl) .
	rm -rf synth_studio.egg-info build/lib
	PYTHONPATH=$(CURDIR)/build/gpu-libraries $(PYTHON) benchmarks/gpu.py --out $(OUT) $(FLAGS)
else
gpu: environment
	$(BIN)/python benchmarks/gpu.py --out $(OUT) $(FLAGS)
endif

lint: environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: environment
	$(BIN)/mkdocs build --strict

environment: .venv/installed

.venv/installed: pyproject.toml requirements.lock | $(UV)
	$(PYTHON) -m venv .venv
	$(UV) pip install --quiet --python .venv --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# Pins the newest versions, for every platform. `make lock UPGRADE=` only follows a change of pyproject.toml.
UPGRADE ?= --upgrade
lock: $(UV)
	$(UV) pip compile pyproject.toml --extra dev --universal --python-version 3.11 $(UPGRADE) \
		--quiet --no-annotate --custom-compile-command "make lock" --output-file requirements.lock

# Checks the lower bounds: installs the oldest version of each dependency that pyproject.toml allows into
# build/lowest (several GB), and runs the smoke tests there.
SMOKE := tests/test_smoke.py tests/core/test_released_format.py tests/models/test_hub.py \
	tests/formats/test_image_files.py tests/audio/test_audio_files.py tests/storage/test_s3.py
lowest: $(UV)
	$(UV) pip compile pyproject.toml --resolution lowest-direct --upgrade --python $(PYTHON) \
		--quiet --no-annotate --output-file build/lowest.txt
	$(UV) venv --quiet --allow-existing --python $(PYTHON) build/lowest
	$(UV) pip install --quiet --python build/lowest --exact --requirement build/lowest.txt --editable . \
		pytest hypothesis openpyxl 'moto[server]'
	rm -rf synth_studio.egg-info  # left by the build, it would hide later changes of the entry points
	OMP_NUM_THREADS=1 build/lowest/bin/pytest --tb=short --disable-warnings $(SMOKE)

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet uv
