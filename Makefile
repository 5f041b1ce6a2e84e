PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: install demo test lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -c "open('$@', 'w')"

demo: install
	$(BIN)/nmn train --features lxmert --matching soft --out runs/demo --resume
	$(BIN)/nmn eval runs/demo
	$(BIN)/nmn explain runs/demo --out runs/demo.html
	@echo
	@echo "Open runs/demo.html to see the reasoning, or ask a question yourself:"
	@echo "  $(BIN)/nmn ask runs/demo test-0 'What color is the star?' --program 'QueryAttr[color](Select[star])'"

test: install
	$(BIN)/python -m pytest --numprocesses 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PYTHONPATH=examples/easy-vqa:examples/superlative:examples/training-ideas $(BIN)/lint-imports examples/.importlinter

bench: install
	$(BIN)/python benchmarks/run.py
