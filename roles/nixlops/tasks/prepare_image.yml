---
- name: Gather the image's inputs
  nixlops.bench.run_step:
    step: prepare_image
  run_once: true
  register: _nixlops_run
