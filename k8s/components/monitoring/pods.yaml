apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: arena}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: robot-arena}}
  podTargetLabels: [service]
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {action: replace, targetLabel: job, replacement: arena}
