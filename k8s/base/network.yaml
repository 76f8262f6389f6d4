# Nothing is allowed but what is named here, and the way to the stores, which an overlay adds.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-dns}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-ingress-and-prometheus}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: robot-arena}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {robot-arena/ingress: "true"}}
      ports: [{port: 8400}, {port: 8401}]
    - from:
        - namespaceSelector: {matchLabels: {robot-arena/metrics: "true"}}
      ports: [{port: 9100}]
---
# Policy servers and the model endpoint. Submitters choose addresses, so private ones are closed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: to-the-internet}
spec:
  podSelector:
    matchExpressions:
      - {key: service, operator: In, values: [relay, reports]}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: {cidr: "2000::/3"}
