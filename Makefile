PYTHON ?= python3
BIN := .venv/bin
PACKAGING := setup.cfg requirements.txt pyproject.toml

.PHONY: demo pretrain-demo tagbert test test-hub lint

# Set up, then parse a sentence. The first run downloads the model.
demo: .venv/installed
	$(BIN)/zsp parse --preset en-probe --format ascii --text "The old ferry leaves the harbour before dawn."

# Set up, then pretrain and export a tiny tagBERT on a synthetic corpus.
pretrain-demo: .venv/installed
	$(BIN)/zsp samples -o runs/samples
	$(BIN)/zsp prepare --train runs/samples/train.tsv --dev runs/samples/dev.tsv --vocab-size 300 \
		--tag-coverage 1 -o runs/corpus
	$(BIN)/zsp pretrain --data runs/corpus --config tiny -o runs/tiny
	$(BIN)/zsp export runs/tiny -o runs/model

# Set up, then make a tagBERT from raw text in any language: make tagbert TEXT=books.txt
PRESET ?= multi-probe
LANGUAGE_CODE ?=
CONFIG ?= small
VOCAB_SIZE ?= 8000
DTYPE ?= float32
OUT ?= runs/tagbert
tagbert: $(OUT)/corpus/corpus.json | .venv/installed
	$(BIN)/zsp pretrain --data $(OUT)/corpus --config $(CONFIG) --dtype $(DTYPE) -o $(OUT)/run --export $(OUT)/model

$(OUT)/corpus/corpus.json: $(OUT)/trees.jsonl
	$(BIN)/zsp extract $< --punctuation -o $(OUT)/tagged.tsv
	$(BIN)/zsp prepare --train $(OUT)/tagged.tsv --vocab-size $(VOCAB_SIZE) -o $(OUT)/corpus

$(OUT)/trees.jsonl: $(TEXT) | .venv/installed
	$(if $(TEXT),,$(error name the text: make tagbert TEXT=books.txt))
	$(BIN)/zsp parse $(TEXT) $(if $(LANGUAGE_CODE),--language $(LANGUAGE_CODE)) --preset $(PRESET) -o $@

# Set up, then run the linters and the offline tests.
test: lint
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The tests that download real models.
test-hub: .venv/installed-dev
	$(BIN)/python -m pytest -m hub

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: $(PACKAGING) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: $(PACKAGING) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv
