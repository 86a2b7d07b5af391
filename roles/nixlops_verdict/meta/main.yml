---
galaxy_info:
  author: The nixlops project
  description: Show the results, and fail unless the run has passed
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
