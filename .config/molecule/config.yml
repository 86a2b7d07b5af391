---
# Shared by all scenarios. The editable install lets Ansible find the collection.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  cfg:
    defaults:
      internal_poll_interval: 0.01  # see tests/support/ansible.cfg
  env:
    ANSIBLE_PYTHON_INTERPRETER: auto_silent
    # A container testbed puts commands here that enter its network.
    PATH: ${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/bin:${PATH}
  playbooks:
    create: ../create.yml
    destroy: ../destroy.yml
    converge: ../set_up.yml
    side_effect: ../benchmark.yml
    cleanup: ../clean_up.yml
verifier:
  name: testinfra
  env:
    PATH: ${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/bin:${PATH}
  options:
    tb: short
