PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# Every layer, and a whole small training, but nothing that downloads, kills a process or opens a browser.
QUICK_TESTS := tests/api tests/cli tests/data tests/network tests/teaching/test_teacher.py tests/scores/test_scoring.py \
	tests/runs/test_stored.py tests/base/test_plugin_registry.py tests/features/test_extract.py \
	tests/explaining/test_ask.py tests/training/test_training.py

.PHONY: install demo quick test lint bench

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

quick: install
	$(BIN)/python -m pytest --numprocesses 2 $(QUICK_TESTS)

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
