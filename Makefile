PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run install test lint reproduce record docs bench golden digests

run: $(INSTALLED)
	$(BIN)/python -m cl_sweeps method=icf lambda=0.1,1,5 seed=42,123,456 -m

install: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

digests: $(INSTALLED)
	$(BIN)/python -m cl_sweeps.store.digests

golden: $(INSTALLED)
	RECORD_GOLDEN=1 $(BIN)/python -m pytest tests/golden

# make bench DATA=cifar10.npz ARGS="'sweep-*' --size 4 --json bench.json"
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ARGS)

# Variables given to make reach the shell's environment, where a path keeps its spaces and quotes.
reproduce: $(INSTALLED)
	$(BIN)/python -m cl_sweeps.reproduce --study="$$STUDY" --data="$$DATA" --scale="$$SCALE" $(ARGS)

record: $(INSTALLED)
	$(BIN)/python -m cl_sweeps.reproduce.record "$${STORE:?}" "multirun/recorded/$${TO:?}" --only="$$ONLY"

docs: $(INSTALLED)
	$(BIN)/python -m cl_sweeps.reproduce.docs

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
