---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/local
scenario:
  test_sequence: [cleanup, converge, idempotence, side_effect, verify, cleanup]
