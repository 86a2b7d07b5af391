---
argument_specs:
  # Not `main`, which Ansible would enforce: the collection's parser takes more spellings.
  variables:
    short_description: The variables that all roles of the collection share
    description:
      - Values are checked when a run is opened, where their letter case does not matter.
    options:
      nixlops_launcher:
        type: str
        choices: [host, docker, kubernetes, slurm]
        default: host
        description: >-
          How a worker starts: `host` (a plain process, locally or over SSH), `docker`, `kubernetes`
          or `slurm`.
      nixlops_group:
        type: raw
        default: nixl_nodes
        description: >-
          The inventory group or host pattern to test.
      nixlops_engine:
        type: str
        choices: [auto, nixlbench, probe]
        default: auto
        description: >-
          `nixlbench`, `probe`, or `auto`: nixlbench if every node has it or its path is set, else
          the probe.
      nixlops_suite:
        type: raw
        default: quick
        description: >-
          `quick`, `ci`, `sweep`, `kv`, or a list of tests such as `[{backend: UCX, op_type: WRITE}]`.
      nixlops_pairs:
        type: raw
        default: all
        description: >-
          `all` directed pairs, a `ring`, a `sample` (`sample:8` for 8 peers a node), the last run's
          `suspects`, or a list of hosts, groups or patterns such as `[[a, b], [rack1, rack2]]`.
      nixlops_suspects:
        type: raw
        description: >-
          Hosts, groups or patterns to test against a few healthy peers, in the place of all pairs.
      nixlops_options:
        type: dict
        default: {}
        description: >-
          nixlbench flags by their own names, for every test.
      nixlops_env:
        type: dict
        default: {}
        description: >-
          Environment variables for every test. Per host.
      nixlops_runtime:
        type: str
        choices: [auto, etcd, asio]
        default: auto
        description: >-
          How nixlbench's processes meet: `etcd`, `asio`, or `auto`: ASIO where the binary and the
          test allow it.
      nixlops_test_timeout:
        type: int
        description: >-
          The deadline of each test in seconds. By default it follows from the test's size.
      nixlops_overwrite_files:
        type: bool
        default: false
        description: >-
          Whether storage tests may write to existing files that the option `filenames` names.
      nixlops_gpus:
        type: raw
        default: auto
        description: >-
          `auto` uses the GPUs found, `none` does not look, and a number fails a node with another
          count. Per host.
      nixlops_nixlbench_path:
        type: path
        description: >-
          The nixlbench to run, instead of the one on PATH. Per host.
      nixlops_install_dir:
        type: path
        description: >-
          A NIXL install prefix; sets PATH, `LD_LIBRARY_PATH` and `NIXL_PLUGIN_DIR`. Per host.
      nixlops_probe_python:
        type: path
        description: >-
          A Python that has the NIXL wheel; nothing is installed then. Per host.
      nixlops_probe_version:
        type: str
        default: "1.5.1"
        description: >-
          The version of the wheel to install where the node's Python has none.
      nixlops_probe_pip_args:
        type: list
        elements: str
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
        type: path
        default: /tmp
        description: >-
          The folder on the node under which a run keeps its files until clean-up. Per host.
      nixlops_cache_dir:
        type: path
        default: ~/.cache/nixlops
        description: >-
          The folder on the node that keeps etcd and the wheel between runs. Per host.
      nixlops_etcd_endpoint:
        type: list
        elements: str
        description: >-
          The URL or URLs of an etcd to use, instead of starting a private one.
      nixlops_etcd_ca_file:
        type: path
        description: >-
          The CA certificate of that etcd, as a path on the node. Per host.
      nixlops_etcd_cert_file:
        type: path
        description: >-
          The client certificate for that etcd, as a path on the node. Per host.
      nixlops_etcd_key_file:
        type: path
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
        type: path
        default: results
        description: >-
          The folder on the controller that holds the run folders, relative to where you run from.
      nixlops_run_id:
        type: str
        description: >-
          The name of the run folder. By default a time stamp; `collect` and `cleanup` default to
          the latest run.
      nixlops_resume:
        type: str
        description: >-
          An earlier run to complete, by its id, its folder or `latest`. Only its missing and failed
          tests are run, with its settings.
      nixlops_keep_runs:
        type: int
        description: >-
          How many runs the output folder keeps. Older ones are removed after the verdict, but never
          a baseline in use. By default all stay.
      nixlops_expected_gb_s:
        type: float
        description: >-
          The rate that a test should reach, in GB/s of 10^9 bytes; a pair gets the lower of its
          two. By default that of the physical ports that carried its data. Per host.
      nixlops_expect_rdma:
        type: raw
        default: auto
        description: >-
          Whether a fall-back to TCP or host memory fails a test. `auto`: where both nodes have an
          active RDMA port that UCX may use, and in pods with an RDMA profile. Per host.
      nixlops_baseline:
        type: str
        description: >-
          An earlier run to judge against: its folder, its id, or loose logs.
      nixlops_rails:
        type: raw
        default: auto
        description: >-
          `all` tests each compute port with its GPU, and `auto` does so where nodes have RDMA
          ports. `none` leaves the choice to UCX. A list names the NICs, or pairs such as `{gpu: 0,
          nic: mlx5_0}`. Per host.
      nixlops_rails_at_once:
        type: bool
        default: true
        description: >-
          Test a node's rails at the same time, as far as they share no NIC, GPU or full PCIe link.
      nixlops_load:
        type: raw
        default: auto
        description: >-
          The [load patterns](fabric.md#load-patterns): a list of `duplex`, `incast` and
          `bisection`, or `none`. `auto` runs `bisection` on four or more nodes.
      nixlops_oversubscription:
        type: raw
        default: 1
        description: >-
          The fabric's designed ratio of a leaf's node ports to its uplinks: `3`, or `3:1`.
      nixlops_load_floor_percent:
        type: float
        default: 45
        description: >-
          The share of line rate under which a load pattern fails. Across switches it is divided by
          `nixlops_oversubscription`.
      nixlops_switch:
        type: raw
        description: >-
          The node's [leaf switch](switches.md), or a mapping or list that has each rail's. By
          default LLDP, Slurm's topology or Kubernetes labels give it; `none` ignores them. Per host.
      nixlops_nvlink:
        type: raw
        default: auto
        description: >-
          Also test [NVLink between nodes](nvlink.md), within each clique. `auto` does so where
          nodes share one.
      nixlops_pass_percent:
        type: float
        default: 90
        description: >-
          The share of its reference from which a test passes.
      nixlops_slow_percent:
        type: float
        default: 80
        description: >-
          The share under which a test is retested, and then slow.
      nixlops_ceiling_percent:
        type: float
        default: 110
        description: >-
          The share of `nixlops_expected_gb_s` above which a test has taken the wrong path, where
          the rate of its ports is unknown.
      nixlops_drop_percent:
        type: float
        default: 5
        description: >-
          The drop against the baseline from which a test is listed, and the median of the cluster,
          a node or a rail fails.
      nixlops_judge_block_size:
        type: raw
        description: >-
          The block size at which speed is judged. By default each test's largest, if that is 1 MiB
          or more.
      nixlops_judge_fleet:
        type: bool
        default: true
        description: >-
          Whether tests are judged against the fleet's median.
      nixlops_judge_speed:
        type: bool
        default: true
        description: >-
          Whether a run between machines must reach a known rate or a baseline. False asks only that
          transfers complete.
      nixlops_retests:
        type: int
        default: 200
        description: >-
          The most retests in a run. With 0, the first results decide.
      nixlops_checks:
        type: dict
        default: {}
        description: >-
          Levels for [checks](preflight.md#checks), by id: `waive`, `warn` or `fail`. Per host.
      nixlops_cuda_version:
        type: str
        description: >-
          The CUDA version that the driver must run, such as `"12.8"`. By default the engine's or
          the image's. Per host.
      nixlops_smi_timeout:
        type: int
        default: 30
        description: >-
          Seconds after which `nvidia-smi` counts as hanging, up to 120. Per host.
      nixlops_preflight_workers:
        type: bool
        default: false
        description: >-
          Lets `preflight.yml` start the workers' containers or pods, check from inside them,
          and remove them.
      nixlops_steps:
        type: list
        elements: str
        choices: [build, render, deploy, "1", "2", "3"]
        default: [build, render, deploy]
        description: >-
          Any of `build`, `render` and `deploy`, or their numbers 1, 2 and 3.
      nixlops_image:
        type: str
        description: >-
          An image with Python and an engine, to use instead of building one. On Slurm, Pyxis runs
          it, and it may be a `.sqsh` file.
      nixlops_image_python:
        type: str
        default: python3
        description: >-
          The command of Python 3.9 or later in the image.
      nixlops_registry:
        type: str
        description: >-
          Where images are pushed, as in `registry.example.com/team`.
      nixlops_registry_username:
        type: str
        description: >-
          The user for that registry, else for that of `nixlops_image`. By default `docker login`
          applies.
      nixlops_registry_password:
        type: str
        no_log: true
        description: >-
          That user's password or token.
      nixlops_registry_insecure:
        type: bool
        default: false
        description: >-
          Allow a registry without TLS, or without a trusted certificate. Docker must allow it too.
      nixlops_architectures:
        type: raw
        default: auto
        description: >-
          `x86_64`, `aarch64` or `both`. `auto` takes those of the nodes, else that of the build
          host.
      nixlops_nixl_version:
        type: str
        description: >-
          The NIXL release for the nixlbench image, and the image's tag. By default `v1.4.0`, or
          what `nixlops_nixl_source` states.
      nixlops_nixl_source:
        type: str
        description: >-
          That release as a URL, or as an archive or folder on the controller. By default its tag on
          GitHub.
      nixlops_nixl_sha256:
        type: str
        description: >-
          The checksum of that archive. A URL needs one.
      nixlops_ucx_source:
        type: str
        description: >-
          UCX's source, in the same forms, to build instead of using the base image's.
      nixlops_ucx_sha256:
        type: str
        description: >-
          The checksum of that archive. A URL needs one.
      nixlops_base_image:
        type: str
        description: >-
          The base image. By default the release's own, and `python:3.12-slim` for the probe.
      nixlops_build_options:
        type: dict
        default: {}
        description: >-
          Further options of the release's build script, as in `{build-type: debug}`.
      nixlops_probe_wheel:
        type: str
        choices: [nixl-cu12, nixl-cu13]
        default: nixl-cu12
        description: >-
          The wheel in the probe's image: `nixl-cu12` or `nixl-cu13`.
      nixlops_rebuild:
        type: bool
        default: false
        description: >-
          Build and push even if the registry has an image of the same inputs, without Docker's
          cache.
      nixlops_build_disk:
        type: raw
        description: >-
          The free space that one build wants. By default 50GB for nixlbench and 2GB for the probe.
      nixlops_build_timeout:
        type: int
        default: 86400
        description: >-
          The deadline of a build in seconds.
      nixlops_start_timeout:
        type: raw
        default: 1800
        description: >-
          How long a container may take to start, with its queue and its image pull, a device plugin
          to offer GPUs, and a Slurm job to get its nodes. In seconds, or as in `30m`. Under Docker,
          a pull may take longer as long as it makes progress.
      nixlops_docker_host:
        type: str
        description: >-
          The Docker engine, as in `DOCKER_HOST`. Per host.
      nixlops_docker_options:
        type: dict
        default: {}
        description: >-
          Further arguments for the Docker SDK's `containers.create`, such as `volumes`. Per host.
      nixlops_kubeconfig:
        type: path
        description: >-
          The kubeconfig. By default kubectl's, else the service account of the controller's own
          pod.
      nixlops_kube_context:
        type: str
        description: >-
          Its context. By default the current one.
      nixlops_namespace:
        type: str
        description: >-
          The namespace, which must exist. By default the context's.
      nixlops_node_selector:
        type: raw
        description: >-
          Labels that choose the nodes, as a mapping or as for `kubectl -l`.
      nixlops_pod_profile:
        type: str
        choices: [auto, tcp, restricted, infiniband, roce, efa]
        default: auto
        description: >-
          What a pod needs for the fabric: `tcp`, `restricted`, `infiniband`, `roce` or `efa`.
          `auto` takes it from what the nodes offer, and asks where that is ambiguous.
      nixlops_gpu_resource:
        type: str
        default: nvidia.com/gpu
        description: >-
          The name of the GPU resource.
      nixlops_rdma_resource:
        type: str
        description: >-
          The name of the RDMA resource. By default the profile's, as the nodes offer it.
      nixlops_pod_resources:
        type: dict
        default: {}
        description: >-
          Requests and limits that replace the defaults, as in `{cpu: 4, memory: 16Gi}`. Null
          removes one.
      nixlops_pull_secrets:
        type: list
        elements: str
        default: []
        description: >-
          The names of image pull secrets in the namespace.
      nixlops_tolerations:
        type: list
        elements: dict
        default: []
        description: >-
          Tolerations besides that of the GPU taint.
      nixlops_runtime_class:
        type: str
        description: >-
          The workers' runtime class, such as `nvidia`.
      nixlops_pod_spec:
        type: dict
        default: {}
        description: >-
          An overlay on the workers' pod spec. Their container is named `worker`.
      nixlops_pod_metadata:
        type: dict
        default: {}
        description: >-
          `labels` and `annotations` for the workers' pods and Jobs.
      nixlops_etcd_image:
        type: str
        default: registry.k8s.io/etcd:3.5.21-0
        description: >-
          The image of the private etcd on Kubernetes.
      nixlops_slurm_login:
        type: str
        default: localhost
        description: >-
          The login node: this machine, or a host that Ansible reaches.
      nixlops_slurm_partition:
        type: str
        description: >-
          The partition. If nothing else gives the nodes, all of its nodes are tested.
      nixlops_slurm_account:
        type: str
        description: >-
          The account that is charged.
      nixlops_slurm_nodes:
        type: raw
        description: >-
          A number of nodes, or their names, such as `gpu[01-04]`; instead of the group
          `nixl_nodes`.
      nixlops_slurm_gpus:
        type: int
        description: >-
          The GPUs to ask for and to test on each node. By default all that Slurm has there.
      nixlops_slurm_time_limit:
        type: raw
        description: >-
          The job's time limit, as `90m`, `2h` or `1-12:00:00`. A bare number is seconds. By default
          what the run is forecast to need, with a margin; at least an hour, and at most the
          partition's limit.
      nixlops_slurm_exclusive:
        type: bool
        default: true
        description: >-
          Asks for whole nodes with all their memory, so that no other job disturbs the figures.
      nixlops_slurm_job_id:
        type: int
        description: >-
          A job of yours to run in, instead of a new one. It is never released.
      nixlops_slurm_job_options:
        type: list
        elements: str
        default: []
        description: >-
          Further long options for `salloc`, such as `--qos=high` or `--reservation=burn-in`.
      nixlops_slurm_step_options:
        type: list
        elements: str
        default: []
        description: >-
          Further long options for `srun`, such as `--container-mounts=/data:/data`. Per host.
      nixlops_slurm_python:
        type: str
        default: python3
        description: >-
          The Python of the compute nodes, 3.9 or later. Per host.
      nixlops_slurm_work_dir:
        type: path
        default: /tmp
        description: >-
          The folder on the login node under which a run keeps its files until clean-up.
      nixlops_slurm_idle_timeout:
        type: int
        description: >-
          The seconds without a word from the controller after which the job is released; by default
          60, and one more for each node.
      nixlops_kv_model:
        type: raw
        description: >-
          For the suite `kv`: the model's `config.json`, its folder, its Hugging Face id, or
          [explicit sizes](kv-sizes.md#explicit-sizes).
      nixlops_kv_tokens:
        type: raw
        default: 8192
        description: >-
          The prompt's length, such as `32768` or `32k`, or a list of lengths.
      nixlops_kv_tp:
        type: raw
        default: 1
        description: >-
          The tensor parallelism of both sides: the ranks of a node.
      nixlops_kv_decode_tp:
        type: raw
        description: >-
          That of the decode side, where it differs.
      nixlops_kv_dtype:
        type: str
        description: >-
          The cache's type: `bf16`, `fp16`, `fp8`, `fp8_ds_mla` or `fp32`. By default,
          [the model's](kv-sizes.md#the-type).
      nixlops_kv_page_tokens:
        type: raw
        default: 64
        description: >-
          The tokens of a page, or a list of page sizes.
      nixlops_kv_in_flight:
        type: raw
        default: 1
        description: >-
          The requests that are posted together, or a list of such numbers.
      nixlops_kv_requests:
        type: raw
        description: >-
          The requests that a test times. By default, as many as fit into 3 s, from 5 to 100.
      nixlops_kv_prefill:
        type: raw
        description: >-
          The prefill nodes: a group, an Ansible pattern, or a list of them. By default, all that do
          not decode. Without this and `nixlops_kv_decode`, `nixlops_pairs` applies.
      nixlops_kv_decode:
        type: raw
        description: >-
          The decode nodes, in the same way.
      nixlops_kv_target_ms:
        type: raw
        description: >-
          The time that a median hand-over may take, such as `50` or `0.2s`, or a list with one for
          each prompt length.
      nixlops_elastic_plans:
        type: list
        elements: str
        default: [no_expansion, expansion_fault_contraction]
        description: >-
          The plans: the names of shipped ones, or files on the controller.
      nixlops_elastic_tests:
        type: list
        elements: str
        choices: [drill, nvlink, rdma]
        default: [drill, nvlink, rdma]
        description: >-
          Any of the probe's `drill`, and the `nvlink` and `rdma` passes of NIXL's own test.
      nixlops_elastic_processes:
        type: int
        default: 4
        description: >-
          The processes on each node.
      nixlops_elastic_timeout:
        type: raw
        default: 300
        description: >-
          The deadline of each test in seconds.
      nixlops_elastic_require_ep:
        type: bool
        default: false
        description: >-
          Fails a node that cannot run NIXL's own test, instead of skipping it.
      nixlops_elastic_script:
        type: path
        default: /workspace/nixl/examples/device/ep/tests/elastic/elastic.py
        description: >-
          Where the image or the node has NIXL's own test.
      nixlops_elastic_options:
        type: dict
        default: {}
        description: >-
          Flags of NIXL's own test by their names, as in `{num-tokens: 128}`.
