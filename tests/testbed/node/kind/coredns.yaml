---
# kubeadm's own settings are too new for this CoreDNS, and forward to a server that is not there.
apiVersion: v1
kind: ConfigMap
metadata:
  name: coredns
  namespace: kube-system
data:
  Corefile: |
    .:53 {
        health
        ready
        kubernetes cluster.local in-addr.arpa ip6.arpa
    }
