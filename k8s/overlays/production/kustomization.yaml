# An arena on a managed PostgreSQL, Redis and S3. Their URLs and keys are in the Secret `arena`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: robot-arena
resources:
  - ../../base
  - network.yaml
# Optional: each folder of ../../components.
components: []
images:
  - {name: robot-arena, newName: robot-arena, newTag: 0.3.0}
configMapGenerator:
  - name: arena
    behavior: merge
    literals:
      - ARENA_RELAY_URL=wss://relay.example.org
      - ARENA_S3_BUCKET=robot-arena-videos
      - ARENA_S3_REGION=us-east-1
replicas:
  - {name: broker-worker, count: 2}
  - {name: ingest, count: 2}
  - {name: ranking, count: 2}
  - {name: reports, count: 2}
  - {name: ledger, count: 2}
