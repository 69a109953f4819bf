PYTHON ?= python3
BIN := .venv/bin
NEWEST_PYTHON ?= 3.15
UV := build/uv/bin/uv
# One more than the cores, since many tests wait for a child process or a lease.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
TYPED ?= build/typed
SET_UP_PROLOG := $(BIN)/python -m perdure.prolog_setup

.PHONY: serve test test-fast test-lowest test-newest system-packages test-llm
.PHONY: install lint surface bench soak fuzz clean

serve: .venv/.serve .venv/.prolog-tried
	@exec $(BIN)/perdure agent serve $(ARGS)

# The tests start hundreds of processes, none of which should have to compile anything.
test: system-packages install
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

test-fast: .venv/.install
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto --dist worksteal --fast $(ARGS)

# $(call test-in,FOLDER,PYTHON,OPTIONS OF THE INSTALL)
define test-in
	$(UV) venv --quiet --seed --allow-existing --python $(2) $(1)
	$(UV) pip install --quiet --upgrade --python $(1) $(3) --editable '.[llm,test]'
	$(1)/bin/python -m perdure.prolog_setup
	PYTHONPATH=. PYTHONDONTWRITEBYTECODE= $(1)/bin/pytest -n auto --dist worksteal $(ARGS)
endef

# What users install is held at its floor. The tests' own tools are not.
test-lowest: system-packages $(UV)
	rm -f build/lowest.txt
	$(UV) pip compile --quiet --python $(PYTHON) --resolution lowest-direct \
		$(addprefix --extra ,a2a llm postgres langgraph openai-agents pydantic-ai recall testing) \
		--output-file build/lowest.txt pyproject.toml
	$(call test-in,build/lowest,$(PYTHON),--constraint build/lowest.txt)

test-newest: system-packages $(UV)
	$(call test-in,build/newest,$(NEWEST_PYTHON))

system-packages:
	@PYTHON=$(PYTHON) .ci/system-packages

test-llm: .venv/.install build/model-server/.install
	$(BIN)/pytest -s tests/runtime/llm/real_model.py $(ARGS)

install: .venv/.install
	$(SET_UP_PROLOG)
	@touch .venv/.prolog-tried

# Neither tool can follow the package-dir mapping, so they read a copy laid out as installed.
lint: .venv/.install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TYPED) && mkdir -p $(TYPED)
	cp -R runtime $(TYPED)/perdure && cp -R actors persist $(TYPED)/perdure/
	PYTHONPATH=$(TYPED) $(BIN)/lint-imports --no-cache
	MYPYPATH=$(TYPED) $(BIN)/mypy -p perdure

surface: .venv/.install
	$(BIN)/python -m tests.surface

bench: install
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.install
	$(BIN)/python -m tests.model $(ARGS)

FUZZ_SECONDS ?= 120
FUZZ_READERS ?= journal snapshot dal skills salvage

fuzz: install
	$(BIN)/pip install --quiet --editable '.[fuzz]'
	for reader in $(FUZZ_READERS); do \
		$(BIN)/python -m tests.fuzz.readers $$reader -max_total_time=$(FUZZ_SECONDS) || exit; \
	done
	$(BIN)/python -m tests.fuzz.http_api $(FUZZ_SECONDS)

clean:
	rm -rf .venv build *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("perdure needs Python 3.11 or newer; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[llm]'
	@touch $@

# Everything but knowledge bases works without Prolog, so a failure costs one start only.
.venv/.prolog-tried: | .venv/.serve
	@echo 'Setting up Prolog' >&2
	@$(SET_UP_PROLOG) >&2 || echo 'Warning: going on without knowledge bases. To try again: $(BIN)/perdure kb install' >&2
	@touch $@

.venv/.install: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[llm,test,lint]'
	@touch $@ .venv/.serve

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet uv

# The model's server needs torch, so it gets an environment of its own.
build/model-server/.install: tests/runtime/llm/model-server.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@
