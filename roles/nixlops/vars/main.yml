---
# On Kubernetes and Slurm one task acts on all nodes, which need not be hosts of the inventory.
_nixlops_once: "{{ _nixlops_run.once | default(false) }}"
