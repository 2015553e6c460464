# Each target first installs what it needs in .venv, with the Python that .python-version names.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
UV := $(BIN)/uv
# Files that say what .venv has. One of another Python has none of them.
HAS := .venv/lib/python$(PYTHON_VERSION)/has
PROTO_OUT ?= proto
PEERS := .peers/simulators/ready .peers/learners/ready

INSTALL := $(UV) pip install --quiet --python $(BIN)/python --constraints constraints.txt
PIN := $(UV) pip compile --quiet --python $(BIN)/python --python-version $(PYTHON_VERSION) \
	--universal --upgrade --no-annotate --custom-compile-command "make constraints"
export UV_PYTHON_DOWNLOADS := never

.PHONY: run install test lint format proto experts targets suite ablations bench race scaling constraints

run: $(HAS)-shail  ## Learn to drive from 100 pairs; compare expert, cloning and SHAIL
	$(BIN)/shail train driving

install: $(HAS)-extras  ## Put shail with every extra in .venv

test: $(HAS)-dev  ## Run the tests
	@# The tests start many processes, and wait for them. So those find their modules compiled,
	@# and a third worker keeps two cores busy.
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 3 --dist worksteal

lint: $(HAS)-dev  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(HAS)-dev  ## Put the code in the project's style
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

proto: $(HAS)-dev  ## Generate the gRPC code after a change to simulator.proto
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I proto \
		--python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) \
		--grpc_python_out=$(PROTO_OUT) --mypy_grpc_out=quiet,only_sync:$(PROTO_OUT) \
		proto/shail_protocol/simulator.proto

experts: $(HAS)-dev  ## Train the driving and cart-pole experts again
	$(BIN)/python -m shail_simulator.train_experts

targets: $(HAS)-dev  ## Measure the figures in docs/performance.md
	$(BIN)/python benchmarks/targets.py

suite: $(HAS)-suite  ## Run the suite of tasks; ARGS="--help" shows its options
	cd benchmarks && ../$(BIN)/python -m suite.run $(ARGS)

ablations: $(HAS)-suite  ## Run the suite without each part of the solver in turn
	cd benchmarks && ../$(BIN)/python -m suite.ablations $(ARGS)

bench: $(HAS)-dev $(HAS)-suite $(PEERS)  ## Time shail beside its peers; ROWS="play cores" picks rows
	$(BIN)/python benchmarks/bench.py $(ROWS)

race: $(HAS)-suite .peers/learners/ready  ## Race the peers to a good policy; see ARGS="--help"
	cd benchmarks && ../$(BIN)/python -m race.run $(ARGS)

scaling: $(HAS)-dev  ## Measure the figures in docs/scaling.md
	$(BIN)/python benchmarks/scaling.py $(ARGS)

# imitation asks for pygame, which has no build for our Python. The peers draw nothing.
constraints: | $(HAS)-uv  ## Pin the latest release of each library that the others allow
	$(PIN) pyproject.toml --all-extras --group dev --group suite --output-file constraints.txt
	$(PIN) benchmarks/peers/simulators.in --output-file benchmarks/peers/simulators.txt
	$(PIN) benchmarks/peers/learners.in --output-file benchmarks/peers/learners.txt \
		--overrides benchmarks/peers/overrides.in --no-emit-package pygame

$(BIN)/python$(PYTHON_VERSION):
	@$(PYTHON) --version 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || { \
		echo "make needs Python $(PYTHON_VERSION), and '$(PYTHON)' does not start it."; \
		echo "Install it from python.org or with 'pyenv install $(PYTHON_VERSION)', or say where it is:"; \
		echo "    make $(or $(MAKECMDGOALS),run) PYTHON=/path/to/python$(PYTHON_VERSION)"; \
		echo "With a later Python, 'pip install .' in a virtual environment gives you shail."; \
		exit 1; } >&2
	$(PYTHON) -m venv --clear .venv

$(HAS)-uv: | $(BIN)/python$(PYTHON_VERSION)
	$(BIN)/python -m pip install --quiet --quiet --constraint constraints.txt uv
	@touch $@

$(HAS)-shail: WANTED := --editable .
$(HAS)-extras: WANTED := --editable '.[all]'
$(HAS)-dev: WANTED := --editable '.[all]' --group dev
$(HAS)-suite: WANTED := --editable '.[all]' --group suite
$(HAS)-%: pyproject.toml constraints.txt | $(HAS)-uv
	$(INSTALL) $(WANTED)
	@touch $@

# A peer that fails to install stops nothing: the table says that it is missing.
.peers/%/ready: benchmarks/peers/%.txt .python-version | $(HAS)-uv
	rm -rf $(@D)
	$(UV) venv --quiet --python $(BIN)/python $(@D)
	-$(UV) pip sync --quiet --python $(@D) $< && touch $@

-include docker/docker.mk
