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
SITE = $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
SCENARIOS := $(or $(SCENARIO),$(notdir $(patsubst %/,%,$(dir $(wildcard molecule/*/molecule.yml)))))

# How many parts of `make test` run at once. Each spends much of its time waiting.
JOBS ?= 4
# These take turns on one kind cluster. The first makes it, and the last deletes it.
ON_ONE_CLUSTER := kubernetes fake_gpu
# The longest and those that mostly wait go first, so that no core is idle at the end.
FIRST := kind_gpu toolkit verdict slurm ssh_faults docker image
LAST := $(filter-out $(ON_ONE_CLUSTER) $(FIRST),$(SCENARIOS))
# The tests start the same programs hundreds of times.
unexport PYTHONDONTWRITEBYTECODE
# Nodes lack it, so it would hide output that is never flushed.
unexport PYTHONUNBUFFERED

# Modules in tests/benchmarks. `make bench-NAME` runs one.
OF_SPEED := rounds cluster_time probe large_log analysis projection
BENCHMARKS := $(OF_SPEED) idle scale etcd_memory overhead verdict \
	on_links preflight rails on_leaves hand_overs forecast ticket fat_trees trends history on_slurm on_kubernetes \
	faults_on_hosts faults_on_kubernetes \
	$(basename $(notdir $(wildcard tests/benchmarks/many_on_*.py)))

.PHONY: run test all-parts warm-start check integration scenarios on-one-cluster docs
.PHONY: bench all-benchmarks

run: .venv/has-run
	$(BIN)/nixlops run -i "$(or $(wildcard inventories/$(INVENTORY)),$(INVENTORY))" -- \
		$(if $(filter kind kind_gpu fake_gpu,$(INVENTORY)),playbooks/kind.yml) \
		$(if $(filter fake_gpu,$(INVENTORY)),playbooks/fake_gpu.yml) $(ARGS)

test: export TEST_FAILURES := $(CURDIR)/.venv/failures.txt
test: export TEST_TIMES := $(CURDIR)/.venv/times.txt
test: warm-start
	: > "$(TEST_FAILURES)"; : > "$(TEST_TIMES)"
	.ci/timed total $(MAKE) $(if $(SCENARIO),scenarios,all-parts); status=$$?; \
	printf '\nPart        min:sec\n'; cat "$(TEST_TIMES)" "$(TEST_FAILURES)"; exit $$status

all-parts: .venv/has-test
	.ci/timed prepare env $(WITH_TESTS) -m testbed prepare
	$(MAKE) --jobs=$(JOBS) --keep-going --output-sync=target on-one-cluster \
		$(FIRST:%=scenario-%) timed-check timed-integration $(LAST:%=scenario-%)

timed-%:
	.ci/timed $* $(MAKE) $*

warm-start: .venv/has-test
	cmp -s tests/support/warm_start.py "$(SITE)/warm_start.py" \
		|| cp tests/support/warm_start.py "$(SITE)"
	[ -s "$(SITE)/warm_start.pth" ] || echo 'import warm_start' > "$(SITE)/warm_start.pth"
	mkdir -p "$(SITE)/compiled"

check: .venv/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache
	$(BIN)/python tools/sanity.py
	$(IN_VENV) ansible-lint --offline
	$(BIN)/pytest -q tests/unit

integration: warm-start
	$(BIN)/pytest -q --numprocesses=2 --dist=loadfile tests/integration

scenarios: $(addprefix scenario-,$(SCENARIOS))

on-one-cluster: .venv/has-test
	$(IN_VENV) $(WITH_TESTS) -m testbed share $(lastword $(ON_ONE_CLUSTER)) \
		$(MAKE) --jobs=1 --keep-going scenarios SCENARIO="$(ON_ONE_CLUSTER)"

scenario-%: .venv/has-test
	.ci/timed $* sh -c '$(WITH_TESTS) -m testbed check $* && $(MOLECULE) test -s $*'

bench: .venv/has-test
	$(MAKE) --jobs=1 --keep-going $(OF_SPEED:%=bench-%)

all-benchmarks: .venv/has-test
	$(MAKE) --jobs=1 --keep-going $(BENCHMARKS:%=bench-%)

# The scenario whose testbed each needs.
bench-cluster_time bench-probe bench-idle bench-preflight bench-forecast bench-ticket: NEEDS := ssh
bench-rounds bench-on_links bench-on_leaves bench-rails bench-hand_overs bench-faults_on_hosts: NEEDS := ssh
bench-projection: NEEDS := ssh
bench-on_kubernetes bench-faults_on_kubernetes: NEEDS := kubernetes
bench-on_slurm: NEEDS := slurm
bench-%: .venv/has-test
	rm -rf "$(SITE)/compiled"
	if $(WITH_TESTS) -m testbed check $(or $(NEEDS),default); \
	then $(WITH_TESTS) -m benchmarks.$* $(ARGS); else [ $$? = 77 ]; fi

docs: .venv/has-run
	$(BIN)/python tools/reference.py

PIP := $(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt

.venv/has-run: pyproject.toml constraints.txt
	$(PYTHON) tools/make_venv.py
	$(PIP) -e .
	touch $@

# pip would compile much that the tests never import, and on one core.
.venv/has-test: pyproject.toml constraints.txt
	$(PYTHON) tools/make_venv.py
	$(PIP) --no-compile -e '.[test]'
	touch .venv/has-run $@
