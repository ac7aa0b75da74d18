PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint parity cuda-check install-check bench

# Trains the spiral and saves its pictures in out/.
demo: $(VENV)/has-plot
	$(BIN)/python examples/spiral.py

# The whole suite on the CPU, its core again without kernels, all on the strict stand-in for a GPU, and on a GPU if there is one.
test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --ignore tests/parity --ignore tests/devices/real_cupy.py --doctest-modules tinygrad_edu tests
	TINYGRAD_EDU_KERNELS=0 $(BIN)/pytest -q -n auto $(addprefix tests/,autograd known_faults nn ops optim tensor)
	$(BIN)/pytest -q -n auto --ignore tests/parity --device=strict
	if $(BIN)/python -c "import tinygrad_edu; exit(not tinygrad_edu.cuda.is_available())"; then \
		$(BIN)/pytest -q --ignore tests/parity --device=cuda; fi

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Compares every supported name with PyTorch, with kernels and without.
parity: $(VENV)/has-test $(VENV)/has-parity
	$(BIN)/pytest -q -n auto tests/parity
	TINYGRAD_EDU_KERNELS=0 $(BIN)/pytest -q -n auto tests/parity

# Checks our use of CuPy against the real package, and compiles the CUDA kernels. It needs no GPU.
cuda-check: $(VENV)/has-test $(VENV)/has-cuda-check
	$(BIN)/python -c "import cupy"
	$(BIN)/pytest -q tests/devices/test_real_cupy.py tests/compiler/test_source.py -k "real_cupy or nvrtc"

# Installs the last commit as a wheel and from git, and uses each from another folder.
install-check:
	PYTHON=$(PYTHON) bash tests/install_check.sh

bench: $(VENV)/has-plot $(VENV)/has-fast $(VENV)/has-peers
	for name in peers ops overheads devices; do $(BIN)/python -m benchmarks.$$name || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
