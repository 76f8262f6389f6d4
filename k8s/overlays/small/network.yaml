apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-the-stores}
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchExpressions: [{key: store, operator: Exists}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: stores}
spec:
  podSelector: {matchExpressions: [{key: store, operator: Exists}]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: robot-arena}}
      ports: [{port: 5432}, {port: 6379}, {port: 3900}]
    - from:
        - podSelector: {matchLabels: {store: bucket}}
      ports: [{port: 3903}]
