apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: garage
  labels: {role: store}
spec:
  serviceName: garage
  selector: {matchLabels: {store: garage}}
  template:
    metadata:
      labels: {store: garage}
    spec:
      containers:
        - name: store
          image: dxflrs/garage:v2.2.0
          env:
            - name: GARAGE_RPC_SECRET
              valueFrom: {secretKeyRef: {name: arena, key: GARAGE_RPC_SECRET}}
            - name: GARAGE_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: arena, key: GARAGE_ADMIN_TOKEN}}
          # Not /health, which waits for the layout that the Job below gives it.
          readinessProbe:
            tcpSocket: {port: 3903}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/garage}
            - {name: config, mountPath: /etc/garage.toml, subPath: garage.toml}
      volumes:
        - {name: config, configMap: {name: garage}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 200Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: garage}
spec:
  selector: {store: garage}
  ports: [{name: s3, port: 3900}, {name: admin, port: 3903}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: bucket
  labels: {role: store}
spec:
  ttlSecondsAfterFinished: 120
  backoffLimit: 10
  template:
    metadata:
      labels: {store: bucket}
    spec:
      restartPolicy: Never
      containers:
        - name: store
          image: robot-arena
          command: [python, /opt/garage/set_up.py]
          envFrom:
            - configMapRef: {name: arena}
            - secretRef: {name: arena}
          env:
            - {name: GARAGE_ADMIN_URL, value: "http://garage:3903"}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: "1", memory: 256Mi}
