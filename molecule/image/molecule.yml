---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/hosts.yml
        - --extra-vars=nixlops_output_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/results
  playbooks:
    converge: ../../playbooks/image.yml
scenario:
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
