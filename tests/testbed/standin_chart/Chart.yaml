---
apiVersion: v2
name: nvidia-device-plugin
description: A stand-in that offers the GPUs that nvidia-smi lists
version: 0.20.0
