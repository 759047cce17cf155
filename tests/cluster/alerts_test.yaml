# For promtool test rules. In each case an alert fires for the instance bad, and not for good.
rule_files: [../../deploy/helm/tensord/monitoring/alerts.yaml]
tests:
  - name: a job with no targets, which then gets one
    interval: 1m
    input_series:
      - {series: 'up{job="tensord",instance="good"}', values: _x15 1x10}
    alert_rule_test:
      - alertname: TensordAbsent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: tensord, severity: critical}
            exp_annotations: {summary: The job tensord has no daemon to scrape.}
      - {alertname: TensordAbsent, eval_time: 20m, exp_alerts: []}

  - name: one is down, and another was for a moment
    interval: 1m
    input_series:
      - {series: 'up{job="tensord",instance="bad"}', values: 1 0x30}
      - {series: 'up{job="tensord",instance="good"}', values: 1x17 0 0 0 1}
    alert_rule_test:
      - alertname: TensordDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, severity: critical}
            exp_annotations: {summary: "bad is down, or refuses Prometheus's token or certificate."}

  - name: a start that takes minutes is no fault
    interval: 1m
    input_series:
      - {series: 'tensord_serving{job="tensord",instance="bad"}', values: 0x30}
      - {series: 'tensord_serving{job="tensord",instance="good"}', values: 1x14 0x5}
    alert_rule_test:
      - alertname: TensordNotServing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, severity: critical}
            exp_annotations: {summary: "bad is stuck loading or draining, or has no device left."}

  - name: one restart is no loop
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="tensord",instance="bad"}', values: 1x5 2x5 3x9}
      - {series: 'process_start_time_seconds{job="tensord",instance="good"}', values: 1x5 2x15}
    alert_rule_test:
      - alertname: TensordRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, severity: warning}
            exp_annotations: {summary: "bad keeps restarting, and loses its sessions each time."}

  - name: a host need not have a GPU
    interval: 1m
    input_series:
      - {series: 'tensord_device_up{job="tensord",instance="bad",device="cuda:1"}', values: 1x9 0x20}
      - {series: 'tensord_device_up{job="tensord",instance="bad",device="cuda:0"}', values: 1x30}
      - {series: 'tensord_device_up{job="tensord",instance="good",device="cuda"}', values: 0x30}
    alert_rule_test:
      - alertname: TensordGpuUnusable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, device: "cuda:1", severity: critical}
            exp_annotations: {summary: "bad has left out cuda:1; tensorctl status says why."}

  - name: an old version may be left out, and a start may still be loading
    interval: 1m
    input_series:
      - {series: 'tensord_serving{job="tensord",instance="bad"}', values: 1x30}
      - {series: 'tensord_model_ready{job="tensord",instance="bad",model="a",version="1"}', values: 0x30}
      - {series: 'tensord_model_ready{job="tensord",instance="bad",model="b",version="1"}', values: 0x30}
      - {series: 'tensord_model_ready{job="tensord",instance="bad",model="c",version="1"}', values: 0x30}
      - {series: 'tensord_model_ready{job="tensord",instance="bad",model="b",version="2"}', values: 1x30}
      - {series: 'tensord_serving{job="tensord",instance="good"}', values: 0x30}
      - {series: 'tensord_model_ready{job="tensord",instance="good",model="a",version=""}', values: 0x30}
    alert_rule_test:
      - alertname: TensordModelUnavailable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, model: a, severity: warning}
            exp_annotations: {summary: "bad serves no version of a."}
          - exp_labels: {job: tensord, instance: bad, model: c, severity: warning}
            exp_annotations: {summary: "bad serves no version of c."}

  - name: a first fault and a further one count, but not an old one or a client's mistake
    interval: 1m
    input_series:
      - {series: 'tensord_request_errors_total{job="tensord",instance="bad",tenant="ann",method="m",code="INTERNAL",reason="INTERNAL"}', values: _x15 1x10}
      - {series: 'tensord_request_errors_total{job="tensord",instance="bad",tenant="ann",method="m",code="RESOURCE_EXHAUSTED",reason="DISK"}', values: 1x15 2x10}
      - {series: 'tensord_request_errors_total{job="tensord",instance="good",tenant="ann",method="m",code="INTERNAL",reason="INTERNAL"}', values: 1x5 stale _x8 1x10}
      - {series: 'tensord_request_errors_total{job="tensord",instance="good",tenant="ann",method="m",code="NOT_FOUND",reason="UNKNOWN_OP"}', values: 1+9x30}
    alert_rule_test:
      - alertname: TensordFaults
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, reason: INTERNAL, severity: warning}
            exp_annotations: {summary: "bad has failed requests with INTERNAL; see its log."}
          - exp_labels: {job: tensord, instance: bad, reason: DISK, severity: warning}
            exp_annotations: {summary: "bad has failed requests with DISK; see its log."}

  - name: health checks do not thin the share, and a tenant's own quota is no overload
    interval: 1m
    input_series:
      - {series: 'tensord_request_errors_total{job="tensord",instance="bad",tenant="ann",method="m",code="RESOURCE_EXHAUSTED",reason="QUEUE_FULL"}', values: 1+2x30}
      - {series: 'tensord_request_duration_seconds_count{job="tensord",instance="bad",tenant="ann",method="m"}', values: 1+100x30}
      - {series: 'tensord_request_duration_seconds_count{job="tensord",instance="bad",tenant="",method="h"}', values: 1+900x30}
      - {series: 'tensord_request_errors_total{job="tensord",instance="good",tenant="ann",method="m",code="RESOURCE_EXHAUSTED",reason="QUEUE_FULL"}', values: 1+2x30}
      - {series: 'tensord_request_errors_total{job="tensord",instance="good",tenant="ann",method="m",code="RESOURCE_EXHAUSTED",reason="QUOTA"}', values: 1+500x30}
      - {series: 'tensord_request_duration_seconds_count{job="tensord",instance="good",tenant="ann",method="m"}', values: 1+1000x30}
    alert_rule_test:
      - alertname: TensordOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, severity: warning}
            exp_annotations: {summary: "bad has no room for over 1% of its requests."}

  - name: jobs and model requests add up
    interval: 1m
    input_series:
      - {series: 'tensord_jobs_queued{job="tensord",instance="bad",tenant="ann",device="cpu"}', values: 40x30}
      - {series: 'tensord_model_requests_waiting{job="tensord",instance="bad",model="a",version="1",tenant="ann"}', values: 40x30}
      - {series: 'tensord_jobs_queued{job="tensord",instance="good",tenant="ann",device="cpu"}', values: 40x30}
    alert_rule_test:
      - alertname: TensordBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, severity: warning}
            exp_annotations: {summary: "Over 64 requests keep waiting at bad."}

  - name: weights count, on their own device
    interval: 1m
    input_series:
      - {series: 'tensord_device_memory_limit_bytes{job="tensord",instance="bad",device="cpu"}', values: 100x30}
      - {series: 'tensord_memory_used_bytes{job="tensord",instance="bad",tenant="ann",device="cpu"}', values: 50x30}
      - {series: 'tensord_model_weight_bytes{job="tensord",instance="bad",model="a",version="1",device="cpu"}', values: 45x30}
      - {series: 'tensord_device_memory_limit_bytes{job="tensord",instance="good",device="cpu"}', values: 100x30}
      - {series: 'tensord_memory_used_bytes{job="tensord",instance="good",tenant="ann",device="cpu"}', values: 50x30}
      - {series: 'tensord_model_weight_bytes{job="tensord",instance="good",model="a",version="1",device="cuda:0"}', values: 45x30}
    alert_rule_test:
      - alertname: TensordMemoryNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, device: cpu, severity: warning}
            exp_annotations: {summary: "cpu of bad is over 90% full."}

  - name: by the share of the limit
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="tensord",instance="bad"}', values: 900x30}
      - {series: 'process_max_fds{job="tensord",instance="bad"}', values: 1024x30}
      - {series: 'process_open_fds{job="tensord",instance="good"}', values: 900x30}
      - {series: 'process_max_fds{job="tensord",instance="good"}', values: 4096x30}
    alert_rule_test:
      - alertname: TensordDescriptorsNearlyOut
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: tensord, instance: bad, severity: warning}
            exp_annotations: {summary: "bad will soon turn new connections away."}
