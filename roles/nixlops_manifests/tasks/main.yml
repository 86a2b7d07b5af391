---
- name: Render the manifests
  nixlops.bench.run_step:
    step: render
  run_once: true
  when: _nixlops_run.launcher == "kubernetes"
