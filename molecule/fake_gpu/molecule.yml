---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/fake_gpu
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/hosts.yml
        - --extra-vars=nixlops_output_dir=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/results
        - --extra-vars=nixlops_gpus=auto
  playbooks:
    prepare: ../../playbooks/kind.yml
    converge: ../../playbooks/fake_gpu.yml
    side_effect: ../../playbooks/full.yml
    cleanup: delete_cluster.yml
scenario:
  test_sequence: [destroy, create, prepare, converge, idempotence, side_effect, verify, cleanup, destroy]
