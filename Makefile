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

# These judge speed, so each has the machine to itself.
ALONE := ssh verdict
# An idle kind cluster takes a tenth of two cores, so these take turns.
CLUSTERS := kubernetes kind_gpu fake_gpu
# The longest first, so that no core is idle at the end.
LONGEST := toolkit ssh_faults docker slurm image
OTHERS := $(LONGEST) $(filter-out $(ALONE) $(CLUSTERS) $(LONGEST),$(SCENARIOS))

# Modules in tests/benchmarks. `make bench-NAME` runs one.
BENCHMARKS := cluster_time probe idle scale large_log overhead verdict preflight on_slurm \
	on_kubernetes faults_on_hosts faults_on_kubernetes

.PHONY: run test all-parts check integration scenarios clusters bench docs

run: .venv/has-run
	$(BIN)/ansible-playbook -i "$(or $(wildcard inventories/$(INVENTORY)),$(INVENTORY))" \
		$(if $(filter kind kind_gpu fake_gpu,$(INVENTORY)),playbooks/kind.yml) \
		$(if $(filter fake_gpu,$(INVENTORY)),playbooks/fake_gpu.yml) playbooks/full.yml $(ARGS)

test: export TEST_FAILURES := $(CURDIR)/.venv/failures.txt
test: .venv/has-test
ifdef SCENARIO
	$(MAKE) scenarios
else
	: > "$(TEST_FAILURES)"
	$(MAKE) all-parts || { cat "$(TEST_FAILURES)"; false; }
endif

all-parts: .venv/has-test
	$(WITH_TESTS) -m testbed prepare
	$(MAKE) --jobs=3 --output-sync=target clusters integration check $(OTHERS:%=scenario-%)
	$(MAKE) scenarios SCENARIO="$(ALONE)"

check: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(IN_VENV) ansible-lint --offline
	$(BIN)/pytest -q tests/unit

integration: .venv/has-test
	$(BIN)/pytest -q tests/integration

scenarios: $(addprefix scenario-,$(SCENARIOS))

clusters:
	$(MAKE) --jobs=1 scenarios SCENARIO="$(CLUSTERS)"

scenario-%: .venv/has-test
	if $(WITH_TESTS) -m testbed check $*; then $(MOLECULE) test -s $*; else [ $$? = 77 ]; fi

bench: .venv/has-test
	$(MAKE) --jobs=1 --keep-going $(BENCHMARKS:%=bench-%)

# The scenario whose testbed each needs.
bench-cluster_time bench-probe bench-idle bench-preflight bench-faults_on_hosts: NEEDS := ssh
bench-on_kubernetes bench-faults_on_kubernetes: NEEDS := kubernetes
bench-on_slurm: NEEDS := slurm
bench-%: .venv/has-test
	if $(WITH_TESTS) -m testbed check $(or $(NEEDS),default); \
	then $(WITH_TESTS) -m benchmarks.$* $(ARGS); else [ $$? = 77 ]; fi

docs: .venv/has-run
	$(BIN)/python tools/reference.py

.venv/has-run: pyproject.toml constraints.txt
	$(PYTHON) tools/make_venv.py
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/has-test: .venv/has-run
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e '.[test]'
	touch $@
