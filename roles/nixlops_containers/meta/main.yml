---
galaxy_info:
  author: The nixlops project
  description: Start the containers, and plan from what is in their image
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
