apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  labels: {role: store}
spec:
  serviceName: postgres
  selector: {matchLabels: {store: postgres}}
  template:
    metadata:
      labels: {store: postgres}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: store
          image: postgres:18
          args: [-c, max_connections=200]
          env:
            - {name: POSTGRES_USER, value: arena}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: arena, key: POSTGRES_PASSWORD}}
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1, -U, arena]}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {store: postgres}
  ports: [{port: 5432}]
