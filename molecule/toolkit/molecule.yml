---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/hosts.yml
  playbooks:
    prepare: prepare.yml
    converge: converge.yml
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, verify, destroy]
