# A patch: what the services and the migration share.
apiVersion: apps/v1
kind: Deployment
metadata: {name: every-pod}
spec:
  template:
    spec:
      serviceAccountName: arena
      # They would set variables such as ARENA_PORT, given a Service of that name.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: arena
          image: robot-arena
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          envFrom:
            - configMapRef: {name: arena}
          env:
            - name: ARENA_DATABASE_URL
              valueFrom: {secretKeyRef: {name: arena, key: ARENA_DATABASE_URL}}
            - name: ARENA_REDIS_URL
              valueFrom: {secretKeyRef: {name: arena, key: ARENA_REDIS_URL}}
            # Without these two, the service account's cloud identity is used.
            - name: ARENA_S3_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: arena, key: ARENA_S3_ACCESS_KEY_ID, optional: true}}
            - name: ARENA_S3_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: arena, key: ARENA_S3_SECRET_ACCESS_KEY, optional: true}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # On disk, since uploads and videos being checked pass through it.
        - name: tmp
          emptyDir: {sizeLimit: 20Gi}
