# Values for prometheus-adapter's Helm chart. They give the autoscaler each pod's queue depth,
# summed over its devices and averaged over two minutes.
rules:
  custom:
    - seriesQuery: tensorpost_queue_depth{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      metricsQuery: sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[2m]))
