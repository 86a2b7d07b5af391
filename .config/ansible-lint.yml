---
profile: production
exclude_paths:
  # It links back to the root, and ansible-lint would follow the loop.
  - playbooks/collections/
