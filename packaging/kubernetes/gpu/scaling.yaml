# The metric comes through prometheus-adapter. Without that, the replicas stay at the minimum.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tensorpost
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: tensorpost}
  minReplicas: 2
  # As many as haproxy.cfg has `server` lines.
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: tensorpost_queue_depth}
        target: {type: AverageValue, averageValue: "16"}
  behavior:
    # A replica that stops loses its jobs and its warm plans, so shrink slowly.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tensorpost
spec:
  maxUnavailable: 1
  # A pod with a dead GPU must not hold up the draining of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorpost
