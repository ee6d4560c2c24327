# The same deployment with no GPU, for trying it out.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../gpu
patches:
  - path: replicas.yaml
