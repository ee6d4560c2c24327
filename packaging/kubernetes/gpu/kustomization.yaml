# Replicas with a GPU each, on one volume, behind HAProxy. docs/deploy.md says what to set first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tensorpost
resources:
  - namespace.yaml
  - replicas.yaml
  - scaling.yaml
  - proxy.yaml
  - ../../haproxy
