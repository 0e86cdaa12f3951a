# Every target sets up .venv first. docs/training.md explains the variables.
PYTHON ?= python3
VENV ?= .venv
RECIPE ?= train/multi30k.toml
OUT ?= runs/$(basename $(notdir $(RECIPE)))

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
flag = $(if $(2),$(1) "$(2)")
TRAINING = --recipe "$(RECIPE)" --out "$(OUT)" $(call flag,--data,$(DATA)) \
	$(call flag,--steps,$(STEPS)) $(call flag,--device,$(DEVICE)) \
	$(call flag,--source-language,$(SRC)) $(call flag,--target-language,$(TGT)) $(ARGS)

.PHONY: demo setup test lint system bench bench-cuda

demo: $(INSTALLED)
	@$(BIN)/python examples/demo.py

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@

test: $(INSTALLED)
	$(BIN)/python -m pytest $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# train-direct, train-channel, train-lm, train-r2l and train-direct-2
train-%: $(INSTALLED)
	@$(BIN)/python -m nc train $* $(TRAINING)

system: $(INSTALLED)
	@$(BIN)/python -m nc build $(TRAINING)

bench: $(INSTALLED)
	@$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[bench]"
	@$(BIN)/python benchmarks/cpu.py $(call flag,--system,$(SYSTEM)) \
		$(call flag,--source,$(SOURCE)) $(call flag,--reference,$(REFERENCE)) \
		$(call flag,--fairseq,$(FAIRSEQ)) $(call flag,--ctranslate2,$(CTRANSLATE2)) $(ARGS)

bench-cuda: $(INSTALLED)
	@$(BIN)/python benchmarks/gpu.py $(call flag,--system,$(SYSTEM))
