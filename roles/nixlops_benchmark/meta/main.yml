---
galaxy_info:
  author: The nixlops project
  description: Start a worker on each node and follow the tests to their end
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
