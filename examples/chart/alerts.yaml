# These rules expect `volmedic diagnose -o prometheus` every five minutes, as the monitor runs it.
# Scrape the metrics with honor_labels: true.
groups:
  - name: volmedic
    rules:
      - alert: VolumeStuck
        expr: volmedic_finding{command="diagnose", severity="critical"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pvc }}: {{ $labels.code }} {{ $labels.cause }}"
      - alert: VolumeNeedsAttention
        expr: volmedic_finding{command="diagnose", severity="warning"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pvc }}: {{ $labels.code }} {{ $labels.cause }}"
      - alert: VolmedicCannotLook
        expr: volmedic_look_complete == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: volmedic could not read everything. Run volmedic doctor.
      # If one Prometheus holds several clusters, give their series a `cluster` label. A cluster whose
      # monitor has stopped then fires this alert for a day.
      - alert: VolmedicHasNotRun
        expr: >
          time() - max by (cluster)
          (max_over_time(volmedic_last_run_timestamp_seconds{command="diagnose"}[1d])) > 1800
          or absent(volmedic_last_run_timestamp_seconds{command="diagnose"})
        labels: {severity: warning}
        annotations:
          summary: volmedic has not reported for half an hour.
