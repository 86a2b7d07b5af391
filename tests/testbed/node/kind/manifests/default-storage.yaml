---
# kind applies this file, and the test nodes need nothing from it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: no-storage
  namespace: kube-system
