# A patch: what the stores and the bucket's Job share.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: every-store}
spec:
  template:
    spec:
      serviceAccountName: arena
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # The user that the postgres and redis images have.
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: store
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
