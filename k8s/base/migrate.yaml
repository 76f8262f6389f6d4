# Brokers are not ready until it has run.
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec:
  # A Job cannot be changed, so it removes itself and the next apply runs it again.
  ttlSecondsAfterFinished: 120
  backoffLimit: 10
  template:
    metadata:
      labels: {service: migrate}
    spec:
      restartPolicy: Never
      containers:
        - name: arena
          command: [arena, migrate]
          env:
            - name: ARENA_OPERATOR_TOKEN
              valueFrom: {secretKeyRef: {name: arena, key: ARENA_OPERATOR_TOKEN}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
