# The alerts that last a day, in steps of an hour.
rule_files: [../../packaging/prometheus/alerts.yml]
evaluation_interval: 1h

tests:
  - name: a file that was found damaged before the first scrape
    interval: 1h
    input_series:
      - {series: 'tensorpost_damaged_files_total{instance="a"}', values: 1x26}
      - {series: 'tensorpost_damaged_files_total{instance="b"}', values: 0x26}
    alert_rule_test:
      - eval_time: 1h
        alertname: TensorpostDamagedFile
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a set a damaged file aside. Its log names it: store that again."}
      - {eval_time: 25h, alertname: TensorpostDamagedFile, exp_alerts: []}
