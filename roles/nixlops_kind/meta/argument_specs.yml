---
argument_specs:
  main:
    short_description: Create or delete a kind cluster
    description:
      - With a nixlops_registry on localhost, it also runs that registry.
      - Workers with GPUs also need the toolkit, which the playbook kind gives them.
      - Also reads the variables of the role nixlops.bench.nixlops.
    # Ansible enforces these, so none may refuse a documented form: no choices, and no dict.
    options:
      nixlops_kind_name:
        type: str
        default: nixlops
        description: >-
          The name of the kind cluster.
      nixlops_kind_workers:
        type: int
        default: 3
        description: >-
          Its number of worker nodes, without GPUs or in an `even` split.
      nixlops_kind_image:
        type: str
        description: >-
          Its node image. By default kind's own.
      nixlops_kind_registry_image:
        type: str
        default: registry:2
        description: >-
          The image of its registry, which runs if `nixlops_registry` is a port of localhost.
      nixlops_kind_state:
        type: str
        default: present
        description: >-
          `present`, `listed`, `absent` to delete it and its registry, or `purged` for all of ours.
      nixlops_kind_gpus:
        type: raw
        default: none
        description: >-
          Which GPUs its workers get: `none`, `all` in one worker, a worker for `each`, an `even`
          split, or a list for each worker.
      nixlops_kind_config:
        type: path
        description: >-
          Your own kind config, as a Jinja template on the controller.
      nixlops_kind_retain:
        type: bool
        default: false
        description: >-
          Whether to keep the nodes of a cluster that kind has failed to create.
      nixlops_kind_wait:
        type: raw
        default: 300
        description: >-
          How long to wait for its nodes and DNS, in seconds or as in `5m`. 0 does not wait.
