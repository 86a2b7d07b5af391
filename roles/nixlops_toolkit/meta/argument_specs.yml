---
argument_specs:
  main:
    short_description: Check nvidia-container-toolkit, or install and configure it
    description:
      - Changes a node only with nixlops_toolkit_manage, and then uses become.
      - Works by itself. After the role nixlops.bench.nixlops_preflight, its findings join the run.
      - Also reads the variables of the role nixlops.bench.nixlops.
    # Ansible enforces these, so none may refuse a documented form: no choices, and no dict.
    options:
      nixlops_toolkit_manage:
        type: bool
        default: false
        description: >-
          Lets the toolkit phase install and configure, with `become`. Otherwise it only checks. Per
          host.
      nixlops_toolkit_restart:
        type: bool
        default: false
        description: >-
          Lets it restart daemons, and install while containers use GPUs, one node at a time. Per
          host.
      nixlops_toolkit_version:
        type: str
        description: >-
          The version of all four packages. By default an installed toolkit stays, and a missing one
          gets 1.20.0-1. Per host.
      nixlops_toolkit_repository:
        type: str
        description: >-
          A mirror of NVIDIA's repository, with `gpgkey`, `stable/deb` and `stable/rpm` under it.
          Per host.
      nixlops_toolkit_key_url:
        type: str
        description: >-
          The armoured signing key, if it is not the repository's `gpgkey`. Per host.
      nixlops_toolkit_runtimes:
        type: list
        elements: str
        default: auto
        description: >-
          Any of `docker`, `containerd` and `crio`, or `auto`: those that the node uses. Per host.
      nixlops_toolkit_set_as_default:
        type: bool
        default: false
        description: >-
          Makes `nvidia` their default runtime. Per host.
      nixlops_toolkit_cdi:
        type: bool
        default: false
        description: >-
          Turns CDI on in them, and generates a spec. Per host.
      nixlops_toolkit_settings:
        type: raw
        default: {}
        description: >-
          Keys of the toolkit's `config.toml`, such as `{nvidia-container-runtime.mode: cdi}`. Per
          host.
      nixlops_toolkit_verify_image:
        type: str
        default: ubuntu:24.04
        description: >-
          The image in which `nvidia-smi -L` runs; any with glibc serves. Empty starts no container.
          Per host.
