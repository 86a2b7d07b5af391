apiVersion: v1
kind: ConfigMap
metadata: {name: plugin}
data: {{- (.Files.Glob "plugin/*.py").AsConfig | nindent 2 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: plugin
  labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Chart.Name }}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .Chart.Name }}
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      runtimeClassName: {{ eq .Chart.Name "gpu-operator" | ternary "nvidia" .Values.runtimeClassName }}
      containers:
        - name: plugin
          image: grpc:1
          command: [python3, -m, plugin]
          workingDir: /code
          env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: code, mountPath: /code/plugin}
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - {name: code, configMap: {name: plugin}}
        - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}
