apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: robot-arena
resources:
  - namespace.yaml
  - migrate.yaml
  - broker.yaml
  - relay.yaml
  - workers.yaml
  - ingress.yaml
  - network.yaml
configMapGenerator:
  - name: arena
    literals:
      - ARENA_TRUSTED_PROXIES=1
      - ARENA_S3_BUCKET=arena
patches:
  - path: every-pod.yaml
    target: {kind: Deployment|Job}
  - path: every-service.yaml
    target: {kind: Deployment}
labels:
  - pairs: {app.kubernetes.io/name: robot-arena}
    includeSelectors: false
    includeTemplates: true
