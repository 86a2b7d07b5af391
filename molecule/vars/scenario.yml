---
nixlops_output_dir: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/results"
nixlops_run_id: molecule
nixlops_gpus: none
nixlops_engine: "{{ 'nixlbench' if nixlops_nixlbench_path else 'probe' }}"
nixlops_nixlbench_path: "{{ lookup('env', 'NIXLBENCH_BIN') }}"
