global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts and the dashboard need only this job name and a `service` label.
  - job_name: arena
    # Compose gives a name one address for each replica.
    dns_sd_configs:
      - names: [broker, broker-worker, relay, ingest, ranking, reports, ledger]
        type: A
        port: 9100
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
