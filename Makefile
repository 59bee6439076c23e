PYTHON ?= python3
BIN := .venv/bin
INSTALL := --quiet --constraint constraints.txt
UV := $(BIN)/uv pip install --compile-bytecode --python $(BIN)/python $(INSTALL)
PIP := $(BIN)/python -m pip install --disable-pip-version-check $(INSTALL)
# uv's `auto` would take any Intel graphics chip for a GPU, and install a large build for it that is never used.
HAS_GPU := $(wildcard /proc/driver/nvidia/version)$(shell command -v nvidia-smi || command -v rocm_agent_enumerator)
TORCH ?= $(if $(HAS_GPU),auto,cpu)
FIGURES ?= runs/gpu.json
STUDIES ?= tigers nyala
CHAPTERS ?= $(basename $(notdir $(wildcard notebooks/*.ipynb)))
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

.PHONY: book test test-slow test-large test-gpu coverage golden bench results lab install clean

book: install  ## execute the chapters that are out of date, and write _build/html
	$(BIN)/jupyter-book build book --warningiserror --keep-going

lab: install  ## open the notebooks in JupyterLab
	$(PIP) jupyterlab
	$(BIN)/jupyter lab notebooks

test: install  ## lint, types, import order, and quick tests of every feature
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(PYTEST) --dist worksteal -m "not slow and not large"

test-slow: install  ## whole books, the browser, and the released notebooks
	$(PYTEST) --dist loadgroup -m slow

test-large: install  ## the largest networks at their real size, with random weights
	$(BIN)/pytest -m large

test-gpu:  ## every CUDA test and benchmark, offline, into FIGURES. It installs nothing: give a PYTHON if there is no .venv
	$(if $(filter file,$(origin PYTHON)),$(firstword $(wildcard $(BIN)/python) $(PYTHON)),$(PYTHON)) \
	  -m benchmarks.speed.gpu --out "$(FIGURES)"

coverage: install  ## the lines of the package that `test` and `test-slow` reach, not counting subprocesses
	$(PYTEST) --dist loadgroup -m "not large" --cov jaguar_utils

golden: install  ## record what each stored step gives, after raising its version
	cd tests && OMP_NUM_THREADS=1 ../$(BIN)/python -m golden.record

bench: install .venv/peers  ## speed and scale, on simulated photos unless PHOTOS names a manifest
	PYTHONPATH=.venv/peers $(BIN)/python -m benchmarks.speed $(if $(PHOTOS),--photos "$(PHOTOS)") $(PARTS)

results: install  ## run each of CHAPTERS under each of STUDIES, and keep its tables in results/
	for study in $(STUDIES); do for chapter in $(CHAPTERS); do \
	  $(BIN)/jaguar run $$chapter --study $$study --out runs/$$study --record || exit; done; done

# Without its dependencies: the part that is timed needs none that we lack.
.venv/peers: | .venv/installed
	$(PIP) --no-deps --target $@ wildlife-tools==0.0.9

install: .venv/installed  ## set up .venv

# uv takes the build of torch that suits this machine from PyTorch's own index. pip is for a mirror that only it knows of.
# Without bytecode, each chapter would compile its libraries anew wherever Python may not write any.
.venv/installed: pyproject.toml constraints.txt
	@echo "Installing the libraries into .venv. The first time, this takes a few minutes."
	$(PYTHON) -m venv .venv
	$(PIP) uv
	$(UV) --torch-backend $(TORCH) --editable '.[test]' || { \
	  echo "PyTorch's own index could not be used. Going on with PyPI's build of torch, which is larger."; \
	  $(UV) --editable '.[test]' || $(PIP) --editable '.[test]'; }
	touch $@

clean:  ## forget the built book; the store stays
	rm -rf _build book/chapters
