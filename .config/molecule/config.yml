---
# Shared by all scenarios. The editable install lets Ansible find the collection.
prerun: false
dependency:
  name: galaxy
  enabled: false
ansible:
  env:
    ANSIBLE_PYTHON_INTERPRETER: auto_silent
  playbooks:
    converge: ../set_up.yml
    side_effect: ../benchmark.yml
    cleanup: ../clean_up.yml
verifier:
  name: testinfra
  options:
    tb: short
