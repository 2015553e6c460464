# Every target first sets up .venv, so Python 3.11+ and make are all you need.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PROTO_OUT ?= proto
PEERS := .peers/simulators/ready .peers/learners/ready

.PHONY: run test lint format proto experts targets bench steps-plot constraints

run: $(READY)  ## Learn to drive from 100 pairs; compare expert, cloning and SHAIL
	$(BIN)/shail train driving

test: $(READY)  ## Run the tests
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(READY)  ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(READY)  ## Put the code in the project's style
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

proto: $(READY)  ## Generate the gRPC code after a change to simulator.proto
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -I proto \
		--python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) \
		--grpc_python_out=$(PROTO_OUT) --mypy_grpc_out=quiet,only_sync:$(PROTO_OUT) \
		proto/shail_protocol/simulator.proto

experts: $(READY)  ## Train the driving and cart-pole experts again
	$(BIN)/python -m shail_simulator.train_experts

targets: $(READY)  ## Measure the figures in docs/performance.md
	$(BIN)/python benchmarks/targets.py

bench: $(READY) $(PEERS)  ## Time shail beside its peers; ROWS="play cores" picks rows
	$(BIN)/python benchmarks/bench.py $(ROWS)

steps-plot: $(READY) .peers/learners/ready  ## Draw docs/figures/steps.png
	$(BIN)/python benchmarks/learning.py

constraints: $(READY)  ## Pin the versions that are now installed
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("shail needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --group dev --editable '.[all]'
	touch $@

# A peer that fails to install stops nothing: the table says that it is missing.
.peers/%/ready: benchmarks/peers/%.txt
	rm -f $@
	-$(PYTHON) -m venv $(@D) && $(@D)/bin/python -m pip install --quiet --requirement $< && touch $@

-include docker/docker.mk
