PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Two test processes already fill two cores.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

.PHONY: demo test test-full lint format setup

demo: $(READY)
	@$(BIN)/python -m demo

test: lint
	$(PYTEST)

# Also the sweep over compiler releases, and the tests that need other programs.
test-full: lint
	scripts/install-tools
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(PYTEST) --full

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

setup: $(READY)

# torch comes through pip, whose settings can point it at a CPU build.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv torch==2.13.0
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[triton,cuda,postgres,dev]'
	$(BIN)/python -m compileall -q bot runners
	touch $@
