# A worker finishes its event on SIGTERM. If it is cut off, another takes the event over.
apiVersion: apps/v1
kind: Deployment
metadata: {name: broker-worker}
spec:
  selector: {matchLabels: {service: broker-worker}}
  template:
    metadata:
      labels: {service: broker-worker, role: worker}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: arena
          command: [arena, serve, broker-worker]
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {cpu: "2", memory: 512Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingest}
spec:
  selector: {matchLabels: {service: ingest}}
  template:
    metadata:
      labels: {service: ingest, role: worker}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: arena
          command: [arena, serve, ingest]
          resources:
            requests: {cpu: 250m, memory: 384Mi}
            limits: {cpu: "2", memory: 1280Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ranking}
spec:
  selector: {matchLabels: {service: ranking}}
  template:
    metadata:
      labels: {service: ranking, role: worker}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: arena
          command: [arena, serve, ranking]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: reports}
spec:
  selector: {matchLabels: {service: reports}}
  template:
    metadata:
      labels: {service: reports, role: worker}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: arena
          command: [arena, serve, reports]
          env:
            - name: ARENA_LLM_API_KEY
              valueFrom: {secretKeyRef: {name: arena, key: ARENA_LLM_API_KEY, optional: true}}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger}
spec:
  selector: {matchLabels: {service: ledger}}
  template:
    metadata:
      labels: {service: ledger, role: worker}
    spec:
      terminationGracePeriodSeconds: 60
      containers:
        - name: arena
          command: [arena, serve, ledger]
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {cpu: "2", memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: workers}
spec:
  selector: {matchLabels: {role: worker}}
  maxUnavailable: 2
  unhealthyPodEvictionPolicy: AlwaysAllow
