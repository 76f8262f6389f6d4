apiVersion: apps/v1
kind: Deployment
metadata: {name: relay}
spec:
  selector: {matchLabels: {service: relay}}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {service: relay}
    spec:
      # On SIGTERM it lets open sessions finish, for up to ARENA_RELAY_DRAIN_SECONDS.
      terminationGracePeriodSeconds: 930
      containers:
        - name: arena
          command: [arena, serve, relay]
          ports:
            - {name: http, containerPort: 8401}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Time for the ingress to stop sending it work.
          lifecycle: {preStop: {sleep: {seconds: 10}}}
          resources:
            requests: {cpu: 250m, memory: 384Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata: {name: relay}
spec:
  selector: {service: relay}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: relay}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: relay}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: 500m}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: relay}
spec:
  selector: {matchLabels: {service: relay}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
