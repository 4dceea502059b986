# Example Prometheus rules. They assume a scrape job named logferry, and the default `roll_age` of 65 minutes.
groups:
  - name: logferry
    rules:
      - alert: LogferryDown
        expr: up{job="logferry"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "logferry on {{ $labels.instance }} does not answer"
          description: "Logs that are deleted before it is back are lost. See `journalctl -u logferry`."
      - alert: LogferryStageFailing
        expr: logferry_failing == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.stage }} stage of {{ $labels.pipeline }} on {{ $labels.instance }} keeps failing"
          description: "`logferry status` gives the cause."
      - alert: LogferryNotReading
        expr: logferry_pipeline_state{state="running"} == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} is paused, full or restarting"
          description: "`logferry status` says which."
      - alert: LogferrySpoolNearlyFull
        expr: logferry_spool_bytes / logferry_spool_quota_bytes > 0.8
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The spool of {{ $labels.pipeline }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: "Reading stops when it is full. Restore the destination, or raise `spool_size`."
      - alert: LogferrySpoolOld
        expr: logferry_spool_age_seconds > 2 * 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Records of {{ $labels.pipeline }} on {{ $labels.instance }} have waited {{ $value | humanizeDuration }}"
          description: "`logferry flush` commits them, or says what stops it."
      - alert: LogferryFallingBehind
        expr: logferry_unread_bytes > 256 * 2 ^ 20 and deriv(logferry_unread_bytes[15m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} is {{ $value | humanize1024 }}B behind its logs"
          description: "The logs grow faster than they are read. Keep enough rotations until it catches up."
      - alert: LogferryUnreadableFiles
        expr: logferry_unreadable_files > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} cannot read {{ $value }} of its logs"
          description: "`logferry status` names them."
      - alert: LogferryDataLost
        expr: >
          increase(logferry_lost_bytes_total[1h]) > 0
          or on (instance, pipeline) increase(logferry_records_total{outcome="quarantined"}[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} has lost data"
          description: "A log went before it was read, or the spool was damaged. `logferry status` says which."
      - alert: LogferryRejectingRecords
        expr: >
          rate(logferry_records_total{outcome="rejected"}[15m])
          / ignoring (outcome) rate(logferry_read_records_total[15m]) > 0.01
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} on {{ $labels.instance }} rejects {{ $value | humanizePercentage }} of its records"
          description: "The log's format may have changed. `logferry preview --pipeline {{ $labels.pipeline }}` shows why."
      - alert: LogferryWatermarkStuck
        expr: time() - logferry_watermark_timestamp_seconds > 3 * 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} holds {{ $labels.pipeline }} back by {{ $value | humanizeDuration }}"
          description: "Jobs that wait for complete hours are blocked. `logferry status` gives the cause."
      - alert: LogferryConfigRefused
        expr: logferry_config_refused == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "logferry on {{ $labels.instance }} refused its new config"
          description: "It runs on the old one, and would not start again. Run `logferry check`."
