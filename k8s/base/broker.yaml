apiVersion: apps/v1
kind: Deployment
metadata: {name: broker}
spec:
  selector: {matchLabels: {service: broker}}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata:
      labels: {service: broker}
    spec:
      # Requests under way get 30 seconds.
      terminationGracePeriodSeconds: 45
      containers:
        - name: arena
          command: [arena, serve, broker]
          ports:
            - {name: http, containerPort: 8400}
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
metadata: {name: broker}
spec:
  selector: {service: broker}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: broker}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: broker}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: 500m}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: broker}
spec:
  selector: {matchLabels: {service: broker}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
