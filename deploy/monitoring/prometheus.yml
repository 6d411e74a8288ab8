# Scrapes the Compose deployment. To be paged, add your Alertmanager under `alerting`.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: grandstand
    static_configs:
      - targets:
          ["publisher-a:8081", "publisher-b:8081", "gateway-a:8081", "gateway-b:8081", "api-a:8081", "api-b:8081"]
