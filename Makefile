# make demo | test | setup | benchmark
# make convert EXP=dota SRC=folder, then make train | eval | export | ablate | ensemble EXP=dota. ARGS passes more options to the command.

# TensorFlow has no build for a later Python.
PYTHON ?= python3.14
VENV ?= .venv
EXP ?= dota
WORK ?= work/$(basename $(notdir $(EXP)))
SPLIT ?= val
STEPS ?=
ARGS ?=

BIN := $(VENV)/bin
TFRSDET := $(BIN)/tfrsdet
INSTALLED := $(VENV)/.installed
ADDONS := .venv-addons

# The lowest compute capability among the NVIDIA GPUs, times ten; empty if there is none.
CAPABILITY = $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -E '^[0-9]+\.[0-9]' | tr -d . | sort -n | head -n 1)
# Current cuDNN starts at 7.5. This is the last release that runs on older cards, such as the GTX 1060.
OLD_CUDNN = $(shell [ "$(CAPABILITY)" -lt 75 ] && echo nvidia-cudnn-cu12==9.10.2.21)
GPU_PACKAGES = -e '.[dev,cuda]' $(OLD_CUDNN)
PACKAGES = $(if $(CAPABILITY),$(GPU_PACKAGES),-e '.[dev]')

# A path with spaces is one source; anything else may be several. convert remembers them for eval.
SOURCES = $(if $(shell [ -e "$(SRC)" ] && echo 1),"$(SRC)",$(SRC))
EVAL_SOURCES = $(if $(SRC),$(SOURCES),$(shell cat "$(WORK)/sources" 2>/dev/null))
NEEDS_SOURCES = @[ -n "$(SRC)" ] || [ -s "$(WORK)/sources" ] || { echo "error: run make convert first, or give SRC=folder" >&2; exit 2; }
STUDY = "$(EXP)" $(EVAL_SOURCES) --data "$(WORK)/records" --out "$(WORK)/$@" $(if $(STEPS),--steps $(STEPS))

.PHONY: help setup demo test lint test-addons test-install graphs benchmark convert train eval export ablate ensemble
.DELETE_ON_ERROR:

help:
	@sed -n '1,2s/^# //p' Makefile

setup: $(INSTALLED)

$(INSTALLED): setup.cfg
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "tfrsdet needs Python 3.14: set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(PACKAGES)
	@$(BIN)/python -m compileall -q data_tools tfrsdet
	@touch $@

demo: setup
	$(TFRSDET) demo --out work/demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

# tensorflow-addons needs Python 3.11 at most and TensorFlow 2.15, so it only writes reference arrays, on its own.
ADDONS_PYTHON ?= python3.11
$(ADDONS)/.installed: setup.cfg
	$(ADDONS_PYTHON) -m venv $(ADDONS)
	$(ADDONS)/bin/python -m pip install --quiet $$(sed -n '/^addons =/,/^$$/s/^ \{1,\}//p' setup.cfg) 'tensorflow==2.15.*'
	@touch $@

test-addons: setup $(ADDONS)/.installed
	$(ADDONS)/bin/python tests/addons/write_reference.py $(ADDONS)/reference.npz
	ADDONS_REFERENCE=$(ADDONS)/reference.npz $(BIN)/pytest tests/addons

# Installs a wheel, and then this repository by its git URL, into new environments, and uses each from outside it.
test-install: setup
	$(BIN)/python -m tests.installing $(PYTHON)

# After a change to a shipped network; docs/extending.md says when to raise GRAPH_VERSION first.
graphs: setup
	$(BIN)/python -m tfrsdet.inference.runtimes.openvino_graphs

# The peers take about 7 GB. Without DATA, the inputs are drawn; docs/speed.md says what it holds.
PEERS ?= .venv-peers
DATA ?= $(TFRSDET_TEST_DATA)
$(PEERS)/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet -r $<
	@touch $@

benchmark: setup $(PEERS)/.installed
	$(BIN)/python -m benchmarks.race --peers "$(PEERS)" $(if $(DATA),--data "$(DATA)") $(ARGS)

convert: setup
	@[ -n "$(SRC)" ] || { echo "error: say where the data is: make convert EXP=$(EXP) SRC=folder" >&2; exit 2; }
	$(TFRSDET) convert $(SOURCES) --exp "$(EXP)" --out "$(WORK)/records" $(ARGS)
	@$(BIN)/python -c 'import shlex, sys; print(shlex.join(sys.argv[1:]))' $(SOURCES) > "$(WORK)/sources"

train: setup
	$(TFRSDET) train "$(EXP)" --data "$(WORK)/records" --out "$(WORK)/run" $(if $(STEPS),--steps $(STEPS)) $(ARGS)

eval: setup
	$(NEEDS_SOURCES)
	$(TFRSDET) evaluate $(EVAL_SOURCES) --split $(SPLIT) --model "$(WORK)/run" --report "$(WORK)/report.html" $(ARGS)

export: setup
	$(TFRSDET) export "$(WORK)/run" --out "$(WORK)/savedmodel" $(ARGS)

ablate: setup
	$(NEEDS_SOURCES)
	$(TFRSDET) ablate $(STUDY) --split $(SPLIT) $(ARGS)

ensemble: setup
	$(NEEDS_SOURCES)
	$(TFRSDET) ensemble $(STUDY) $(ARGS)
