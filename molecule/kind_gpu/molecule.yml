---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/kind_gpu
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/hosts.yml
  playbooks:
    converge: ../../playbooks/kind.yml
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
