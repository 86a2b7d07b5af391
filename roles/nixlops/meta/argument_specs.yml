---
argument_specs:
  main:
    short_description: The variables that all roles of the collection share
    description:
      - Values are checked when a run is opened, where their letter case does not matter.
    options:
      nixlops_launcher:
        type: str
        default: host
        description: >-
          How a worker starts on a node. `host` starts a plain process, locally or over SSH.
      nixlops_engine:
        type: str
        default: auto
        description: >-
          `nixlbench`, `probe`, or `auto`: nixlbench if every node has it or its path is set, else
          the probe.
      nixlops_suite:
        type: raw
        default: quick
        description: >-
          `quick`, `ci`, `sweep`, or a list of tests such as `[{backend: UCX, op_type: WRITE}]`.
      nixlops_pairs:
        type: raw
        default: all
        description: >-
          `all` directed pairs, a `ring`, or a list such as `[[a, b]]`.
      nixlops_options:
        type: raw
        default: {}
        description: >-
          nixlbench flags by their own names, for every test.
      nixlops_env:
        type: raw
        default: {}
        description: >-
          Environment variables for every test. Per host.
      nixlops_runtime:
        type: str
        default: auto
        description: >-
          How nixlbench's processes meet: `etcd`, `asio`, or `auto`: ASIO where the binary and the
          test allow it.
      nixlops_test_timeout:
        type: raw
        description: >-
          The deadline of each test in seconds. By default it follows from the test's size.
      nixlops_gpus:
        type: raw
        default: auto
        description: >-
          `auto` uses the GPUs found, `none` does not look, and a number fails a node with another
          count. Per host.
      nixlops_nixlbench_path:
        type: str
        description: >-
          The nixlbench to run, instead of the one on PATH. Per host.
      nixlops_install_dir:
        type: str
        description: >-
          A NIXL install prefix; sets PATH, `LD_LIBRARY_PATH` and `NIXL_PLUGIN_DIR`. Per host.
      nixlops_probe_python:
        type: str
        description: >-
          A Python that has the NIXL wheel; nothing is installed then. Per host.
      nixlops_probe_version:
        type: str
        default: "1.5.1"
        description: >-
          The version of the wheel to install where the node's Python has none.
      nixlops_probe_pip_args:
        type: raw
        default: []
        description: >-
          Further arguments for that `pip install`, such as `--index-url` or `--find-links`. Per
          host.
      nixlops_address:
        type: str
        description: >-
          The name or address by which other nodes reach this one. By default the one that SSH came
          in on, else that of the default route. Per host.
      nixlops_port_range:
        type: raw
        description: >-
          The TCP ports for etcd and for the engines' control connections, as in `30000-30100`. By
          default any free one. Per host.
      nixlops_work_dir:
        type: str
        default: /tmp
        description: >-
          The folder on the node under which a run keeps its files until clean-up. Per host.
      nixlops_cache_dir:
        type: str
        default: ~/.cache/nixlops
        description: >-
          The folder on the node that keeps etcd and the wheel between runs. Per host.
      nixlops_etcd_endpoint:
        type: raw
        description: >-
          The URL or URLs of an etcd to use, instead of starting a private one.
      nixlops_etcd_ca_file:
        type: str
        description: >-
          The CA certificate of that etcd, as a path on the node. Per host.
      nixlops_etcd_cert_file:
        type: str
        description: >-
          The client certificate for that etcd, as a path on the node. Per host.
      nixlops_etcd_key_file:
        type: str
        description: >-
          The key of that certificate, as a path on the node. Per host.
      nixlops_etcd_host:
        type: str
        description: >-
          The node that runs the private etcd. By default the first healthy one.
      nixlops_etcd_url:
        type: str
        description: >-
          Where to get etcd's release archive, if the node has no etcd and no package of it.
      nixlops_etcd_sha256:
        type: str
        description: >-
          The checksum of that archive. By default that of etcd v3.5.27.
      nixlops_output_dir:
        type: str
        default: results
        description: >-
          The folder on the controller that holds the run folders, relative to where you run from.
      nixlops_run_id:
        type: str
        description: >-
          The name of the run folder. By default a time stamp; `collect` and `cleanup` default to
          the latest run.
