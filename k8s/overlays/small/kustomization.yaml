# An arena that brings its own PostgreSQL, Redis and Garage, one of each.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: robot-arena
resources:
  - ../../base
  - ../../../infra/garage
  - postgres.yaml
  - redis.yaml
  - garage.yaml
  - network.yaml
images:
  - {name: robot-arena, newName: robot-arena, newTag: 0.3.0}
configMapGenerator:
  - name: arena
    behavior: merge
    literals:
      - ARENA_RELAY_URL=wss://relay.example.org
      - ARENA_S3_ENDPOINT_URL=http://garage:3900
      - ARENA_S3_REGION=garage
      # Garage is not exposed, so videos go through the broker.
      - ARENA_S3_DIRECT_UPLOADS=false
patches:
  - path: every-store.yaml
    target: {labelSelector: role=store}
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 1}
