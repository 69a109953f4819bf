PYTHON ?= python3
BIN := .venv/bin
TYPED ?= build/typed

.PHONY: serve test install lint bench clean

serve: .venv/.serve
	@exec $(BIN)/perdure agent serve $(ARGS)

test: install
	$(BIN)/pytest -n auto $(ARGS)

install: .venv/.install

# mypy cannot follow the package-dir mapping, so it reads a copy laid out as installed.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TYPED) && mkdir -p $(TYPED)
	cp -R runtime $(TYPED)/perdure && cp -R actors persist $(TYPED)/perdure/
	MYPYPATH=$(TYPED) $(BIN)/mypy -p perdure

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv build *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("perdure needs Python 3.11 or newer; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.install: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	@touch $@ .venv/.serve
