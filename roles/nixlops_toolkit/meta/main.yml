---
galaxy_info:
  author: The nixlops project
  description: Check nvidia-container-toolkit, or install and configure it
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
# Ansible checks this role's variables, whose templates may name a shared default.
dependencies:
  - role: nixlops.bench.nixlops
