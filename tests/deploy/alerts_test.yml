# For `promtool test rules`. Each alert fires for replica a and stays quiet for replica b.
rule_files: [../../packaging/prometheus/alerts.yml]

tests:
  - name: one replica fails and then the other
    interval: 1m
    input_series:
      - {series: 'up{job="tensorpost", instance="a"}', values: 1x4 0x40}
      - {series: 'tensorpost_ready{job="tensorpost", instance="a"}', values: 1x4 stale}
      - {series: 'up{job="tensorpost", instance="b"}', values: 1x45}
      - {series: 'tensorpost_ready{job="tensorpost", instance="b"}', values: 1x19 0x25}
    alert_rule_test:
      - {eval_time: 14m, alertname: TensorpostReplicaDown, exp_alerts: []}
      - {eval_time: 21m, alertname: TensorpostUnavailable, exp_alerts: []}
      - eval_time: 15m
        alertname: TensorpostReplicaDown
        exp_alerts:
          - exp_labels: {severity: warning, job: tensorpost, instance: a}
            exp_annotations: {summary: "a is not ready, or cannot be scraped. Its log says why."}
      - eval_time: 22m
        alertname: TensorpostUnavailable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica is ready, or none can be scraped."}

  - name: three restarts, and one
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="tensorpost", instance="a"}', values: 0 0 110 110 230 230 350 350}
      - {series: 'process_start_time_seconds{job="tensorpost", instance="b"}', values: 0 0 110x5}
    alert_rule_test:
      - eval_time: 7m
        alertname: TensorpostRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job: tensorpost, instance: a}
            exp_annotations: {summary: a keeps restarting. Look for a failing GPU or a lack of memory.}

  - name: failures and refusals, among many probes
    interval: 1m
    input_series:
      - {series: 'tensorpost_requests_total{job="a", route="/v1/run", code="200"}', values: 0+70x30}
      - {series: 'tensorpost_requests_total{job="a", route="/v1/run", code="507"}', values: 0+10x30}
      - {series: 'tensorpost_requests_total{job="a", route="/v1/run", code="429"}', values: 0+20x30}
      - {series: 'tensorpost_requests_total{job="a", route="/v2/health/ready", code="200"}', values: 0+900x30}
      - {series: 'tensorpost_requests_total{job="b", route="/v1/run", code="400"}', values: 0+50x30}
      - {series: 'tensorpost_requests_total{job="b", route="/v1/run", code="504"}', values: 0+48x30}
      - {series: 'tensorpost_requests_total{job="b", route="/v1/run", code="500"}', values: 0+1x30}
      - {series: 'tensorpost_requests_total{job="b", route="/v1/run", code="429"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: TensorpostErrors
        exp_alerts:
          - exp_labels: {severity: critical, job: a}
            exp_annotations: {summary: 10% of requests fail at the server.}
      - {eval_time: 10m, alertname: TensorpostOverloaded, exp_alerts: []}
      - eval_time: 20m
        alertname: TensorpostOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, job: a}
            exp_annotations: {summary: 20% of requests are refused as busy. Add replicas.}

  - name: a slow queue, and slow work
    interval: 1m
    input_series:
      - {series: 'tensorpost_request_phase_seconds_bucket{instance="a", phase="queue", le="1"}', values: 0+80x30}
      - {series: 'tensorpost_request_phase_seconds_bucket{instance="a", phase="queue", le="10"}', values: 0+100x30}
      - {series: 'tensorpost_request_phase_seconds_bucket{instance="a", phase="queue", le="+Inf"}', values: 0+100x30}
      - {series: 'tensorpost_request_phase_seconds_bucket{instance="b", phase="compute", le="1"}', values: 0x30}
      - {series: 'tensorpost_request_phase_seconds_bucket{instance="b", phase="compute", le="10"}', values: 0+100x30}
      - {series: 'tensorpost_request_phase_seconds_bucket{instance="b", phase="compute", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: TensorpostSlowQueue
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Requests wait more than a second for a device of a.}

  - name: memory in use, and memory that is only cached
    interval: 1m
    input_series:
      - {series: 'tensorpost_device_memory_bytes{instance="a", device="cuda:0", state="in_use"}', values: 97x40}
      - {series: 'tensorpost_device_memory_bytes{instance="a", device="cuda:0", state="limit"}', values: 100x40}
      - {series: 'tensorpost_device_memory_bytes{instance="b", device="cuda:0", state="in_use"}', values: 2x40}
      - {series: 'tensorpost_device_memory_bytes{instance="b", device="cuda:0", state="cached"}', values: 97x40}
      - {series: 'tensorpost_device_memory_bytes{instance="b", device="cuda:0", state="limit"}', values: 100x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: TensorpostDeviceMemoryFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: "cuda:0"}
            exp_annotations: {summary: "cuda:0 of a is nearly full. Delete stored tensors, or give them a ttl_s."}

  - name: a disk that fills, one that is level, and one that is full of others' files
    interval: 1m
    input_series:
      - {series: 'tensorpost_disk_bytes{instance="a", state="free"}', values: 20e9-1e8x60}
      - {series: 'tensorpost_disk_bytes{instance="a", state="used"}', values: 180e9+1e8x60}
      - {series: 'tensorpost_disk_bytes{instance="b", state="free"}', values: 20e9x60}
      - {series: 'tensorpost_disk_bytes{instance="b", state="used"}', values: 180e9x60}
      - {series: 'tensorpost_disk_bytes{instance="c", state="free"}', values: 1e6x60}
      - {series: 'tensorpost_disk_bytes{instance="c", state="used"}', values: 0x60}
    alert_rule_test:
      - eval_time: 30m
        alertname: TensorpostDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, state: free}
            exp_annotations: {summary: "The disk of a is full, or will be within a day."}
          - exp_labels: {severity: warning, instance: c, state: free}
            exp_annotations: {summary: "The disk of c is full, or will be within a day."}
