# Alerts for Prometheus. List this file under rule_files, and call Rota's scrape job "rota".
groups:
  - name: rota
    rules:
      - alert: RotaDown
        expr: up{job="rota"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Rota does not answer at {{ $labels.instance }}"
          description: "Running jobs keep running. Run `systemctl status rota` on the server."

      - alert: RotaNodeUnreachable
        expr: rota_node_reachable == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} is unreachable"
          description: "Run `systemctl status rota-node` on that machine."

      - alert: RotaQueuePaused
        expr: rota_queue_paused == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The queue has been paused for an hour"
          description: "Run `rota status` to see why."

      - alert: RotaGpuOutOfService
        expr: rota_gpu_in_service == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.node }}:{{ $labels.gpu }} is out of service"
          description: "Run `rota status` to see why, and until when."

      - alert: RotaGpuHot
        expr: rota_gpu_temperature_celsius > 85
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.node }}:{{ $labels.gpu }} is at {{ $value }} °C"
          description: "Check its fans and the room's cooling."

      - alert: RotaGpuThrottled
        expr: rota_gpu_throttled == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "GPU {{ $labels.node }}:{{ $labels.gpu }} is slowed down by heat or by its power supply"
          description: "Check the cooling and the power supply."

      # The time is 0 until the first backup, so `for` gives a new site a day to create a backup.
      - alert: RotaBackupMissing
        expr: time() - rota_last_backup_timestamp_seconds > 26 * 3600
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "Rota has no recent backup"
          description: "Run `sudo rota doctor`, which checks the backups."

      # An address that gets many notices receives one summary every ten minutes, so a shorter wait is normal.
      - alert: RotaNoticesStuck
        expr: rota_outbox_longest_wait_seconds > 30 * 60
        labels: { severity: warning }
        annotations:
          summary: "Notices by {{ $labels.channel }} have waited for over half an hour"
          description: "Run `rota admin outbox` to see the error."

      - alert: RotaFenceDown
        expr: rota_fence_wanted == 1 and rota_fence_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "The fence is not active on {{ $labels.node }}, so any login can use any GPU"
          description: "Run `rota admin guard` to see why."

      # If someone removes the fence, Rota restores it within seconds, which is too short for RotaFenceDown.
      - alert: RotaFenceLifted
        expr: increase(rota_fence_lifts_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Someone removed the fence on {{ $labels.node }} within the last hour"
          description: "Run `rota admin guard` to see who is using the GPUs now."
