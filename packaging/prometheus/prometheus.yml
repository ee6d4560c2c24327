# For a Prometheus that is configured by file. Scrape each replica, never the proxy in front of them.
global:
  scrape_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alert rules look for this name.
  - job_name: tensorpost
    authorization:
      credentials_file: /etc/prometheus/tensorpost-key
    static_configs:
      - targets:
          - tensorpost-0.tensorpost.internal:8000
          - tensorpost-1.tensorpost.internal:8000
          - tensorpost-2.tensorpost.internal:8000
