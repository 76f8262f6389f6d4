# It holds nothing that the database does not, so it has no volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis
  labels: {role: store}
spec:
  selector: {matchLabels: {store: redis}}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {store: redis}
    spec:
      containers:
        - name: store
          image: redis:8
          args: [--requirepass, $(REDISCLI_AUTH), --save, "", --maxmemory-policy, noeviction]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: arena, key: REDIS_PASSWORD}}
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {store: redis}
  ports: [{port: 6379}]
