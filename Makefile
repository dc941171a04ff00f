PYTHON ?= python3
BIN := .venv/bin
PACKAGING := setup.cfg requirements.txt pyproject.toml

# The tests start many processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo pretrain-demo tagbert docs test test-offline test-hub lint

# Set up, then parse a sentence twice. The first run downloads the model, which both parsers read.
draw = $(BIN)/zsp parse --language en --format ascii --text "The old ferry leaves the harbour before dawn."
demo: .venv/installed
	@echo "Zero-shot, from the attention of a frozen RoBERTa (en-vote):"
	@$(draw) --preset en-vote
	@echo "Labelled, by a parser trained on treebanks (en-parser):"
	@$(draw) --preset en-parser

# Set up, then pretrain and export a tiny tagBERT on a synthetic corpus.
pretrain-demo: .venv/installed
	$(BIN)/zsp samples -o runs/samples
	$(BIN)/zsp prepare --train runs/samples/train.tsv --dev runs/samples/dev.tsv --vocab-size 300 -o runs/corpus
	$(BIN)/zsp pretrain --data runs/corpus --config tiny -o runs/tiny
	$(BIN)/zsp export runs/tiny -o runs/model

# Set up, then make a tagBERT from raw text in any language: make tagbert TEXT=books.txt
PRESET ?= multi-parser
LANGUAGE_CODE ?=
# Where CONFIG and DTYPE are left out, a run goes on with its own, and a new one is small and float32.
CONFIG ?=
VOCAB_SIZE ?= 8000
DTYPE ?=
OUT ?= runs/tagbert
# The recipe reads these from its environment, so that a name may hold spaces.
export TEXT PRESET LANGUAGE_CODE CONFIG VOCAB_SIZE DTYPE OUT
# $(call same,STEP,RESULT,INPUTS,WHAT): once a step has made RESULT, refuse other inputs than it had.
same = if [ ! -e "$$OUT/$(2)" ]; then echo "$(3)" > "$$OUT/.$(1)"; \
	elif [ "$$(cat "$$OUT/.$(1)" 2>/dev/null)" != "$(3)" ]; then \
	echo "$$OUT/$(2) is not known to come from this $(4); choose another OUT, or leave TEXT out to go on" >&2; \
	exit 1; fi
changes_corpus = $(findstring command,$(origin PRESET) $(origin LANGUAGE_CODE) $(origin VOCAB_SIZE))
tagbert: | .venv/installed
	@set -e; \
	if [ -n "$$TEXT" ]; then \
		if [ -e "$$TEXT" ]; then set -- "$$TEXT"; else set -- $$TEXT; fi; \
		for text; do [ -e "$$text" ] || { echo "$$TEXT: no such file or folder" >&2; exit 1; }; done; \
		sums=$$(find -L "$$@" -type f -exec cksum {} + | cut -d " " -f 1,2 | sort | cksum); \
		mkdir -p "$$OUT"; \
		$(call same,parsed,trees.jsonl,$$sums $$PRESET $$LANGUAGE_CODE,TEXT with this PRESET and LANGUAGE_CODE); \
		$(call same,prepared,corpus/corpus.json,$$VOCAB_SIZE,VOCAB_SIZE); \
		[ -e "$$OUT/trees.jsonl" ] || $(BIN)/zsp parse "$$@" $${LANGUAGE_CODE:+--language "$$LANGUAGE_CODE"} \
			--preset "$$PRESET" -o "$$OUT/trees.jsonl"; \
		if [ ! -e "$$OUT/corpus/corpus.json" ]; then \
			$(BIN)/zsp extract "$$OUT/trees.jsonl" --punctuation -o "$$OUT/tagged.tsv"; \
			$(BIN)/zsp prepare --train "$$OUT/tagged.tsv" --vocab-size "$$VOCAB_SIZE" -o "$$OUT/corpus"; \
		fi; \
	elif [ ! -e "$$OUT/corpus/corpus.json" ] || [ -n "$(changes_corpus)" ]; then \
		echo "name the text: make tagbert TEXT=books.txt" >&2; exit 1; \
	fi; \
	[ -e "$$OUT/run/run.json" ] || { CONFIG=$${CONFIG:-small}; DTYPE=$${DTYPE:-float32}; }; \
	$(BIN)/zsp pretrain --data "$$OUT/corpus" $${CONFIG:+--config "$$CONFIG"} $${DTYPE:+--dtype "$$DTYPE"} \
		-o "$$OUT/run" --export "$$OUT/model"

# Set up, then build the site. A broken link, or a page that mkdocs.yml does not list, fails the build.
# The reference looks for ruff on the PATH, to lay out signatures.
docs: .venv/installed-docs
	PATH="$(BIN):$$PATH" NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "Open build/site/index.html"

# Set up, then run the offline tests, and beside them the linters and the site's build.
test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 test-offline lint docs

test-offline: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# The tests that download real models, which are large enough to need XLA's optimisations.
test-hub: .venv/installed-dev
	JAX_DISABLE_MOST_OPTIMIZATIONS=0 $(BIN)/python -m pytest -m hub

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: $(PACKAGING) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Most of the libraries' modules are never imported, and compiling them all would take minutes.
.venv/installed-dev: $(PACKAGING) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev,docs]'
	touch $@ .venv/installed .venv/installed-docs

.venv/installed-docs: $(PACKAGING) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[docs]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
