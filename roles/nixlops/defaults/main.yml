---
# meta/argument_specs.yml says what each variable means. The headings are those of docs/reference.md.

## Every run
nixlops_launcher: host
nixlops_engine: auto
nixlops_suite: quick
nixlops_pairs: all
nixlops_options: {}
nixlops_env: {}
nixlops_runtime: auto
nixlops_test_timeout: null
nixlops_overwrite_files: false
nixlops_gpus: auto
nixlops_nixlbench_path: null
nixlops_install_dir: null
nixlops_probe_python: null
nixlops_probe_version: "1.5.1"
nixlops_probe_pip_args: []
nixlops_address: null
nixlops_port_range: null
nixlops_work_dir: /tmp
nixlops_cache_dir: ~/.cache/nixlops
nixlops_etcd_endpoint: null
nixlops_etcd_ca_file: null
nixlops_etcd_cert_file: null
nixlops_etcd_key_file: null
nixlops_etcd_host: null
nixlops_etcd_url: null
nixlops_etcd_sha256: null
nixlops_output_dir: results
nixlops_run_id: null
nixlops_resume: null

## Verdict
nixlops_expected_gb_s: null
nixlops_expect_rdma: auto
nixlops_baseline: null
nixlops_rails: none
nixlops_pass_percent: 90
nixlops_slow_percent: 80
nixlops_ceiling_percent: 110
nixlops_drop_percent: 5
nixlops_judge_block_size: null
nixlops_judge_fleet: true
nixlops_judge_speed: true
nixlops_retests: 200

## Preflight
nixlops_checks: {}
nixlops_cuda_version: null
nixlops_smi_timeout: 30
nixlops_preflight_workers: false

## Toolkit
nixlops_toolkit_manage: false
nixlops_toolkit_restart: false
nixlops_toolkit_version: null
nixlops_toolkit_repository: null
nixlops_toolkit_key_url: null
nixlops_toolkit_runtimes: auto
nixlops_toolkit_set_as_default: false
nixlops_toolkit_cdi: false
nixlops_toolkit_settings: {}
nixlops_toolkit_verify_image: ubuntu:24.04

## Images
nixlops_steps: [build, render, deploy]
nixlops_image: null
nixlops_image_python: python3
nixlops_registry: null
nixlops_registry_username: null
nixlops_registry_password: null
nixlops_registry_insecure: false
nixlops_architectures: auto
nixlops_nixl_version: null
nixlops_nixl_source: null
nixlops_nixl_sha256: null
nixlops_ucx_source: null
nixlops_ucx_sha256: null
nixlops_base_image: null
nixlops_build_options: {}
nixlops_probe_wheel: nixl-cu12
nixlops_rebuild: false
nixlops_build_disk: null
nixlops_build_timeout: 86400

## Containers
nixlops_start_timeout: 1800
nixlops_docker_host: null
nixlops_docker_options: {}

## Kubernetes
nixlops_kubeconfig: null
nixlops_kube_context: null
nixlops_namespace: null
nixlops_node_selector: null
nixlops_pod_profile: tcp
nixlops_gpu_resource: nvidia.com/gpu
nixlops_rdma_resource: null
nixlops_pod_resources: {}
nixlops_pull_secrets: []
nixlops_tolerations: []
nixlops_runtime_class: null
nixlops_pod_spec: {}
nixlops_pod_metadata: {}
nixlops_etcd_image: registry.k8s.io/etcd:3.5.21-0

## Slurm
nixlops_slurm_login: localhost
nixlops_slurm_partition: null
nixlops_slurm_account: null
nixlops_slurm_nodes: null
nixlops_slurm_gpus: null
nixlops_slurm_time_limit: 1h
nixlops_slurm_exclusive: true
nixlops_slurm_job_id: null
nixlops_slurm_job_options: []
nixlops_slurm_step_options: []
nixlops_slurm_python: python3
nixlops_slurm_work_dir: /tmp
nixlops_slurm_idle_timeout: null

## Elastic tests
nixlops_elastic_plans: [no_expansion, expansion_fault_contraction]
nixlops_elastic_tests: [drill, nvlink, rdma]
nixlops_elastic_processes: 4
nixlops_elastic_timeout: 300
nixlops_elastic_require_ep: false
nixlops_elastic_script: /workspace/nixl/examples/device/ep/tests/elastic/elastic.py
nixlops_elastic_options: {}

## kind
nixlops_kind_name: nixlops
nixlops_kind_workers: 3
nixlops_kind_image: null
nixlops_kind_registry_image: registry:2
nixlops_kind_state: present
nixlops_kind_gpus: none
nixlops_kind_config: null
nixlops_kind_retain: false
nixlops_kind_wait: 300

## Device plugin and GPU Operator
nixlops_gpu_stack: null
nixlops_gpu_stack_state: present
nixlops_gpu_stack_namespace: null
nixlops_gpu_stack_version: null
nixlops_gpu_stack_repository: null
nixlops_gpu_stack_chart: null
nixlops_gpu_stack_values: {}
nixlops_gpu_stack_image: ubuntu:24.04

## Fake GPUs
nixlops_fake_gpu_state: present
nixlops_fake_gpu_namespace: nixlops-fake-gpu
nixlops_fake_gpu_count: 2
nixlops_fake_gpu_shares: 1
nixlops_fake_gpu_unhealthy: {}
nixlops_fake_gpu_device_type: null
nixlops_fake_gpu_device_list: null
nixlops_fake_gpu_identity: null
nixlops_fake_gpu_base_loads: {}
nixlops_fake_gpu_workload: null
nixlops_fake_gpu_workload_pods: 1
nixlops_fake_gpu_image: null
nixlops_fake_gpu_base_image: null
