BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test check docs sanity matrix bench lab-vm lab-down prerequisites

demo: prerequisites .venv/ready
	@$(BIN)/python -m tests.demo

test: prerequisites check
	$(BIN)/python -m tests.lab images
	$(BIN)/pytest --numprocesses=3 --dist=loadgroup --tb=short --durations=15 tests/integration tests/project

check: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/ansible-lint
	$(BIN)/pytest --quiet tests/unit

docs: .venv/ready
	$(BIN)/python -m tests.reference

sanity: .venv/ready
	$(BIN)/python -m tests.project.sanity

matrix: prerequisites .venv/ready
	$(BIN)/python -m tests.matrix $(ONLY)

bench: prerequisites .venv/ready
	$(BIN)/python -m tests.bench $(ONLY)

lab-vm: prerequisites .venv/ready
	@$(BIN)/python -m tests.lab up vm1:htcondor_execute:vm

lab-down: .venv/ready
	@$(BIN)/python -m tests.lab purge

prerequisites:
	@python3 -m tests.lab.prerequisites

.venv/ready: pyproject.toml tests/requirements.txt
	@python3 -m tests.lab.prerequisites python3-venv
	@echo "==> Installing into .venv: Paddock, ansible-core and the tools in tests/requirements.txt"
	python3 -m venv .venv
	$(BIN)/pip install --quiet --editable . --requirement tests/requirements.txt
	@touch $@
