apiVersion: 1
providers:
  - {name: robot-arena, type: file, options: {path: /etc/grafana/dashboards}}
