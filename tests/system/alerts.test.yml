# For `promtool test rules`. Each alert is looked at once when it must be silent, and once when it must fire.
rule_files: [../../examples/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="rota", instance="a:9410"}', values: 1 0x10 }
      - { series: 'up{job="other"}', values: 0x11 }
    alert_rule_test:
      - { alertname: RotaDown, eval_time: 5m }
      - alertname: RotaDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical, job: "rota", instance: "a:9410" }
            exp_annotations:
              summary: "Rota does not answer at a:9410"
              description: "Running jobs keep running. Run `systemctl status rota` on the server."

  - interval: 1m
    input_series:
      - { series: 'rota_node_reachable{node="a"}', values: 0x20 }
      - { series: 'rota_node_reachable{node="b"}', values: 1x20 }
    alert_rule_test:
      - { alertname: RotaNodeUnreachable, eval_time: 9m }
      - alertname: RotaNodeUnreachable
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, node: "a" }
            exp_annotations:
              summary: "a is unreachable"
              description: "Run `systemctl status rota-node` on that machine."

  - interval: 1m
    input_series:
      - { series: 'rota_queue_paused', values: 0x9 1x70 }
    alert_rule_test:
      - { alertname: RotaQueuePaused, eval_time: 65m }
      - alertname: RotaQueuePaused
        eval_time: 71m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The queue has been paused for an hour"
              description: "Run `rota status` to see why."

  - interval: 1m
    input_series:
      - { series: 'rota_gpu_in_service{node="a", gpu="0"}', values: 0x20 }
      - { series: 'rota_gpu_in_service{node="a", gpu="1"}', values: 1x20 }
    alert_rule_test:
      - { alertname: RotaGpuOutOfService, eval_time: 14m }
      - alertname: RotaGpuOutOfService
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, node: "a", gpu: "0" }
            exp_annotations:
              summary: "GPU a:0 is out of service"
              description: "Run `rota status` to see why, and until when."

  - interval: 1m
    input_series:
      - { series: 'rota_gpu_temperature_celsius{node="a", gpu="0"}', values: 90x20 }
      - { series: 'rota_gpu_temperature_celsius{node="a", gpu="1"}', values: 85x20 }
    alert_rule_test:
      - { alertname: RotaGpuHot, eval_time: 9m }
      - alertname: RotaGpuHot
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, node: "a", gpu: "0" }
            exp_annotations:
              summary: "GPU a:0 is at 90 °C"
              description: "Check its fans and the room's cooling."

  - interval: 1m
    input_series:
      - { series: 'rota_gpu_throttled{node="a", gpu="0"}', values: 1x20 }
      - { series: 'rota_gpu_throttled{node="a", gpu="1"}', values: 0x20 }
    alert_rule_test:
      - { alertname: RotaGpuThrottled, eval_time: 14m }
      - alertname: RotaGpuThrottled
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, node: "a", gpu: "0" }
            exp_annotations:
              summary: "GPU a:0 is slowed down by heat or by its power supply"
              description: "Check the cooling and the power supply."

  - interval: 4m
    input_series:
      - { series: 'rota_last_backup_timestamp_seconds{instance="once"}', values: 3600x800 }
      - { series: 'rota_last_backup_timestamp_seconds{instance="nightly"}', values: 0x359 86400x359 172800x80 }
    alert_rule_test:
      - { alertname: RotaBackupMissing, eval_time: 50h }
      - alertname: RotaBackupMissing
        eval_time: 52h
        exp_alerts:
          - exp_labels: { severity: warning, instance: "once" }
            exp_annotations:
              summary: "Rota has no recent backup"
              description: "Run `sudo rota doctor`, which checks the backups."

  - interval: 1m
    input_series:
      - { series: 'rota_outbox_longest_wait_seconds{channel="mail"}', values: 0+60x40 }
      - { series: 'rota_outbox_longest_wait_seconds{channel="webhook"}', values: 600x40 }
    alert_rule_test:
      - { alertname: RotaNoticesStuck, eval_time: 30m }
      - alertname: RotaNoticesStuck
        eval_time: 31m
        exp_alerts:
          - exp_labels: { severity: warning, channel: "mail" }
            exp_annotations:
              summary: "Notices by mail have waited for over half an hour"
              description: "Run `rota admin outbox` to see the error."

  - interval: 1m
    input_series:
      - { series: 'rota_fence_wanted{node="a"}', values: 1x10 }
      - { series: 'rota_fence_up{node="a"}', values: 0x10 }
      - { series: 'rota_fence_wanted{node="fenced"}', values: 1x10 }
      - { series: 'rota_fence_up{node="fenced"}', values: 1x10 }
      - { series: 'rota_fence_wanted{node="watched"}', values: 0x10 }
      - { series: 'rota_fence_up{node="watched"}', values: 0x10 }
    alert_rule_test:
      - { alertname: RotaFenceDown, eval_time: 4m }
      - alertname: RotaFenceDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, node: "a" }
            exp_annotations:
              summary: "The fence is not active on a, so any login can use any GPU"
              description: "Run `rota admin guard` to see why."

  - interval: 1m
    input_series:
      - { series: 'rota_fence_lifts_total{node="a"}', values: 0x9 1x80 }
      - { series: 'rota_fence_lifts_total{node="restarted"}', values: 2x4 0x85 }
    alert_rule_test:
      - { alertname: RotaFenceLifted, eval_time: 80m }
      - alertname: RotaFenceLifted
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: warning, node: "a" }
            exp_annotations:
              summary: "Someone removed the fence on a within the last hour"
              description: "Run `rota admin guard` to see who is using the GPUs now."
