# Prometheus's alert rules for tensord. Every selector names the job, which the chart replaces.
groups:
  - name: tensord
    rules:
      - alert: TensordDown
        expr: up{job="tensord"} == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or refuses Prometheus's token or certificate."
      - alert: TensordAbsent
        expr: absent(up{job="tensord"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The job {{ $labels.job }} has no daemon to scrape."
      - alert: TensordNotServing
        expr: tensord_serving{job="tensord"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stuck loading or draining, or has no device left."
      - alert: TensordRestarting
        expr: changes(process_start_time_seconds{job="tensord"}[30m]) > 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting, and loses its sessions each time."
      # A host with no GPU has an unusable device named cuda, with no number.
      - alert: TensordGpuUnusable
        expr: tensord_device_up{job="tensord",device=~"cuda:.+"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has left out {{ $labels.device }}; tensorctl status says why."
      - alert: TensordModelUnavailable
        expr: >-
          max without (version) (tensord_model_ready{job="tensord"}) == 0
          and ignoring (model) tensord_serving{job="tensord"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves no version of {{ $labels.model }}."
      # A reason's series begins with its first failure, which increase() alone would miss.
      - alert: TensordFaults
        expr: >-
          sum without (tenant, method, code) (
            increase(tensord_request_errors_total{job="tensord",reason=~"INTERNAL|DISK|DEVICE_FAULT"}[10m]) > 0
            or (
              tensord_request_errors_total{job="tensord",reason=~"INTERNAL|DISK|DEVICE_FAULT"}
              unless last_over_time(tensord_request_errors_total{job="tensord",reason=~"INTERNAL|DISK|DEVICE_FAULT"}[1h] offset 10m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has failed requests with {{ $labels.reason }}; see its log."
      # Requests with no tenant are health checks and strangers'.
      - alert: TensordOverloaded
        expr: >-
          sum without (tenant, method, code, reason) (
            rate(tensord_request_errors_total{job="tensord",reason=~"QUEUE_FULL|OUT_OF_MEMORY"}[5m]))
          / sum without (tenant, method) (
            rate(tensord_request_duration_seconds_count{job="tensord",tenant!=""}[5m]))
          > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no room for over 1% of its requests."
      - alert: TensordBacklog
        expr: >-
          sum without (tenant, device, model, version) (
            avg_over_time({__name__=~"tensord_jobs_queued|tensord_model_requests_waiting",job="tensord"}[5m]))
          > 64
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 64 requests keep waiting at {{ $labels.instance }}."
      - alert: TensordMemoryNearlyFull
        expr: >-
          sum without (tenant, model, version) (
            {__name__=~"tensord_memory_used_bytes|tensord_model_weight_bytes",job="tensord"})
          / tensord_device_memory_limit_bytes{job="tensord"}
          > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} is over 90% full."
      - alert: TensordDescriptorsNearlyOut
        expr: process_open_fds{job="tensord"} / process_max_fds{job="tensord"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon turn new connections away."
