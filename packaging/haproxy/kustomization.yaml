# Hands haproxy.cfg to the manifests in ../kubernetes. An edit renames the map, which rolls the proxies.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: tensorpost-proxy
    files: [haproxy.cfg]
