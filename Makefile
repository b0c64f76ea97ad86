PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs figures

demo: $(VENV)/.base
	$(BIN)/stable-elm fit examples/penguins.csv --target body_mass_g --drop year --model staelm \
		--output penguins.elm --report penguins.html
	$(BIN)/stable-elm predict penguins.elm examples/new_birds.csv --keep ring
	@echo "Open penguins.html for the report."

test: $(VENV)/.test
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

figures: $(VENV)/.test
	$(BIN)/python tests/manual.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.test $(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$(subst .,,$(notdir $@))]"
	@touch $@
