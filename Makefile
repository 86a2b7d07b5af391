PYTHON ?= python3
INVENTORY ?= local
# Further arguments for ansible-playbook, as in: make run ARGS='-e nixlops_suite=ci'
ARGS ?=

BIN := .venv/bin
# molecule and ansible-lint look for Ansible on PATH.
IN_VENV := PATH="$$PWD/$(BIN):$$PATH"
# By itself, molecule finds its shared settings only in a git checkout.
MOLECULE := $(IN_VENV) molecule --base-config .config/molecule/config.yml
WITH_TESTS := PYTHONPATH=tests $(BIN)/python
SCENARIOS := $(or $(SCENARIO),$(notdir $(patsubst %/,%,$(dir $(wildcard molecule/*/molecule.yml)))))

# These judge no speed, so they run in two lanes, side by side.
FIRST_LANE := default docker
SECOND_LANE := image toolkit

.PHONY: run test check integration scenarios bench first-lane second-lane

run: .venv/has-run
	$(BIN)/ansible-playbook -i "$(or $(wildcard inventories/$(INVENTORY)),$(INVENTORY))" \
		$(if $(filter kind kind_gpu fake_gpu,$(INVENTORY)),playbooks/kind.yml) \
		$(if $(filter fake_gpu,$(INVENTORY)),playbooks/fake_gpu.yml) playbooks/full.yml $(ARGS)

test: .venv/has-test
ifdef SCENARIO
	$(MAKE) scenarios
else
	$(WITH_TESTS) -m testbed prepare
	$(MAKE) --jobs=2 --output-sync=recurse first-lane second-lane
	$(MAKE) scenarios SCENARIO="$(filter-out $(FIRST_LANE) $(SECOND_LANE),$(SCENARIOS))"
endif

first-lane:
	$(MAKE) --jobs=1 check integration scenarios SCENARIO="$(FIRST_LANE)"

second-lane:
	$(MAKE) --jobs=1 scenarios SCENARIO="$(SECOND_LANE)"

check: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(IN_VENV) ansible-lint --offline
	$(BIN)/pytest -q tests/unit

integration: .venv/has-test
	$(BIN)/pytest -q tests/integration

scenarios: .venv/has-test
	set -e; for name in $(SCENARIOS); do \
		if $(WITH_TESTS) -m testbed check $$name; then $(MOLECULE) test -s $$name; \
		else [ $$? = 77 ]; fi; \
	done

bench: .venv/has-test
	$(BIN)/python tests/benchmarks/overhead.py
	$(WITH_TESTS) -m benchmarks.verdict
	if $(WITH_TESTS) -m testbed check ssh; then $(WITH_TESTS) -m benchmarks.preflight; \
	else [ $$? = 77 ]; fi
	if $(WITH_TESTS) -m testbed check kubernetes; then $(WITH_TESTS) -m benchmarks.on_kubernetes; \
	else [ $$? = 77 ]; fi

.venv/has-run: pyproject.toml constraints.txt
	$(PYTHON) tools/make_venv.py
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/has-test: .venv/has-run
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e '.[test]'
	touch $@
