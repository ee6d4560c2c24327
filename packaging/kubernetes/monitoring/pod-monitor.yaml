# Has the Prometheus Operator scrape each replica, with the key in the Secret tensorpost-metrics.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tensorpost
  namespace: tensorpost
spec:
  # The alert rules look for job="tensorpost".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: tensorpost
  podMetricsEndpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {name: tensorpost-metrics, key: key}
