---
# `make docs` writes this file from meta/argument_specs.yml.
nixlops_toolkit_manage: false
nixlops_toolkit_restart: false
nixlops_toolkit_version: null
nixlops_toolkit_repository: null
nixlops_toolkit_key_url: null
nixlops_toolkit_runtimes: auto
nixlops_toolkit_set_as_default: false
nixlops_toolkit_cdi: false
nixlops_toolkit_settings: {}
nixlops_toolkit_verify_image: 'ubuntu:24.04'
