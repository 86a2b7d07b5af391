---
galaxy_info:
  author: The nixlops project
  description: Open a run, inspect the nodes and plan the tests; changes no node
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
