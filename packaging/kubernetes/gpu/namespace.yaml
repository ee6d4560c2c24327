apiVersion: v1
kind: Namespace
metadata:
  name: tensorpost
  labels:
    pod-security.kubernetes.io/enforce: restricted
