# Values for prometheus-adapter's chart, with which it serves the metric of autoscaling.mode=hpa.
rules:
  custom:
    - seriesQuery: tensord_jobs_queued{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {as: tensord_queue_depth}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (avg_over_time(
        {__name__=~"tensord_jobs_queued|tensord_model_requests_waiting",<<.LabelMatchers>>}[1m]))
