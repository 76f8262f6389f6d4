# The backlog is in the database. Redis holds only wake-up calls, so its length says nothing.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: ingest}
spec:
  scaleTargetRef: {name: ingest}
  minReplicaCount: 1
  maxReplicaCount: 8
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(arena_events_waiting{consumer="ingest"})
        threshold: "20"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: ranking}
spec:
  scaleTargetRef: {name: ranking}
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(arena_events_waiting{consumer="ranking"})
        threshold: "200"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: reports}
spec:
  scaleTargetRef: {name: reports}
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(arena_events_waiting{consumer="reports"})
        threshold: "50"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: ledger}
spec:
  scaleTargetRef: {name: ledger}
  minReplicaCount: 1
  maxReplicaCount: 3
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: max(arena_events_waiting{consumer="ledger"})
        threshold: "200"
