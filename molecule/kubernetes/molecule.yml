---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/kind
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/hosts.yml
        - --extra-vars=nixlops_output_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/results
  playbooks:
    converge: ../../playbooks/kind.yml
    side_effect: ../../playbooks/full.yml
scenario:
  test_sequence: [destroy, create, converge, idempotence, side_effect, verify, destroy]
