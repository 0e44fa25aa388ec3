# Sample Prometheus alerts for the metrics that `bbctl metrics` prints. To use them, list this file
# under rule_files in Prometheus's configuration.
groups:
  - name: cistern
    rules:
      - alert: CisternCoordinatorDown
        expr: cistern_coordinator_up == 0
        for: 5m
        annotations:
          summary: No coordinator answers, so jobs with a buffer wait in the queue.
      - alert: CisternNodeSilent
        expr: cistern_node_up == 0
        for: 15m
        annotations:
          summary: "bbd on {{ $labels.node }} does not answer."
      - alert: CisternDeviceFailed
        expr: cistern_pool_usable == 0
        annotations:
          summary: "{{ $labels.node }} takes no buffers. Mend its device, and run bbctl doctor there."
      - alert: CisternFellBackOnTcp
        expr: cistern_rdma_unused == 1
        annotations:
          summary: "Workers on {{ $labels.node }} use TCP in place of RDMA. Run bbctl doctor there."
      - alert: CisternDrainIsSlow
        expr: cistern_oldest_drain_seconds > 6 * 3600
        annotations:
          summary: A drain has run for six hours. See bbctl status, and the backing storage.
      - alert: CisternManyFailures
        expr: delta(cistern_failed_buffers{kind=~"device|drain"}[1h]) > 10
        annotations:
          summary: "More than ten buffers have had a {{ $labels.kind }} failure within an hour."
      - alert: CisternDataExposed
        expr: min_over_time(cistern_exposed_bytes[30m]) > 100e9
        annotations:
          summary: Protected data has waited half an hour for its replicas.
