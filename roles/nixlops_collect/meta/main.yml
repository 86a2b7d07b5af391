---
galaxy_info:
  author: The nixlops project
  description: Fetch the logs that are still on the nodes, and write the results
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
