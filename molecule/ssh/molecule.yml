---
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/testbed/hosts.yml
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars/brief.yml
scenario:
  test_sequence: [destroy, create, cleanup, converge, idempotence, side_effect, verify, cleanup, destroy]
