# Alerts for replicas that are scraped as job="tensorpost". `critical` means that clients are
# failing, and `warning` can wait for the morning.
groups:
  - name: tensorpost
    rules:
      - alert: TensorpostUnavailable
        expr: absent(tensorpost_ready{job="tensorpost"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready, or none can be scraped.

      - alert: TensorpostReplicaDown
        expr: up{job="tensorpost"} unless on (job, instance) tensorpost_ready == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready, or cannot be scraped. Its log says why."

      # A server exits when its GPU fails, and may be back before any other alert fires.
      - alert: TensorpostRestarting
        expr: changes(process_start_time_seconds{job="tensorpost"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Look for a failing GPU or a lack of memory."

      # 503 is a drain and 504 is the client's own deadline. Probes would dilute the share.
      - alert: TensorpostErrors
        expr: |
          sum by (job) (rate(tensorpost_requests_total{code=~"5..", code!~"503|504"}[5m]))
            / sum by (job) (rate(tensorpost_requests_total{route!~".*/health/.*|.*/metrics"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail at the server."

      - alert: TensorpostOverloaded
        expr: |
          sum by (job) (rate(tensorpost_requests_total{code="429"}[5m]))
            / sum by (job) (rate(tensorpost_requests_total{route!~".*/health/.*|.*/metrics"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are refused as busy. Add replicas."

      - alert: TensorpostSlowQueue
        expr: |
          histogram_quantile(0.95, sum by (job, instance, le)
            (rate(tensorpost_request_phase_seconds_bucket{phase="queue"}[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Requests wait more than a second for a device of {{ $labels.instance }}."

      - alert: TensorpostDeviceMemoryFull
        expr: |
          tensorpost_device_memory_bytes{state="in_use"}
            / ignoring (state) tensorpost_device_memory_bytes{state="limit"} > 0.95
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} is nearly full. Delete stored tensors, or give them a ttl_s."

      - alert: TensorpostDiskFilling
        expr: |
          tensorpost_disk_bytes{state="free"} < 1e9
            or predict_linear(tensorpost_disk_bytes{state="free"}[6h], 24 * 3600) < 0
            and ignoring (state)
              tensorpost_disk_bytes{state="free"} < ignoring (state) tensorpost_disk_bytes{state="used"} / 4
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full, or will be within a day."

      # Not a rate: what is found at start-up is counted before the first scrape.
      - alert: TensorpostDamagedFile
        expr: |
          tensorpost_damaged_files_total > 0
            unless tensorpost_damaged_files_total == tensorpost_damaged_files_total offset 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} set a damaged file aside. Its log names it: store that again."
