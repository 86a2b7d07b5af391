---
galaxy_info:
  author: The nixlops project
  description: The variables that all roles of the collection share
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
