---
# On the controller. With nixlops_kind_state=absent it deletes the cluster.
- name: Provide a kind cluster
  hosts: localhost
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_kind
