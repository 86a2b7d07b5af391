---
- name: Install the chart, and see that pods get GPUs
  nixlops.bench.cluster_step:
    step: provide_stack
  run_once: true
