---
galaxy_info:
  author: The nixlops project
  description: Run all phases, and tell the play their outcome
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
