# Values for the prometheus-adapter Helm chart, which give the Kubernetes autoscaler its metric.
rules:
  custom:
    - seriesQuery: grandstand_viewers{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      metricsQuery: max by (<<.GroupBy>>) (<<.Series>>{<<.LabelMatchers>>})
