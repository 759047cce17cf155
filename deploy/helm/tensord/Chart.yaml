apiVersion: v2
name: tensord
description: A tensor compute daemon, which also serves ONNX models
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
annotations:
  licenses: Apache-2.0
