PYTHON ?= python3
BIN := .venv/bin

.PHONY: book test bench install clean

book: install  ## execute the chapters that are out of date, and write _build/html
	$(BIN)/jupyter-book build book --warningiserror --keep-going

test: install  ## lint, types and tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

bench: install .venv/peers  ## speed and scale, on simulated photos unless PHOTOS names a manifest
	PYTHONPATH=.venv/peers $(BIN)/python -m benchmarks.speed $(if $(PHOTOS),--photos "$(PHOTOS)") $(PARTS)

# Without its dependencies: the part that is timed needs none that we lack.
.venv/peers: | .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --target $@ wildlife-tools==0.0.9

install: .venv/installed  ## set up .venv

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing the libraries into .venv. The first time, this takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[test]'
	touch $@

clean:  ## forget the built book; the store stays
	rm -rf _build book/chapters
