---
# `make docs` writes this file from meta/argument_specs.yml.
nixlops_kind_name: nixlops
nixlops_kind_workers: 3
nixlops_kind_image: null
nixlops_kind_registry_image: 'registry:2'
nixlops_kind_state: present
nixlops_kind_gpus: none
nixlops_kind_config: null
nixlops_kind_retain: false
nixlops_kind_wait: 300
