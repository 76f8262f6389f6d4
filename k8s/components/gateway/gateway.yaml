apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: arena}
spec:
  gatewayClassName: eg
  listeners:
    - name: site
      hostname: arena.example.org
      port: 443
      protocol: HTTPS
      tls: {certificateRefs: [{name: arena-tls}]}
    - name: relay
      hostname: relay.example.org
      port: 443
      protocol: HTTPS
      tls: {certificateRefs: [{name: arena-tls}]}
    - name: plain
      hostname: arena.example.org
      port: 80
      protocol: HTTP
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: site}
spec:
  parentRefs: [{name: arena, sectionName: site}]
  rules:
    - backendRefs: [{name: broker, port: 80}]
      # Time for an upload of 1 GiB on a slow line. The broker itself limits the size.
      timeouts: {request: 1h}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: relay}
spec:
  parentRefs: [{name: arena, sectionName: relay}]
  rules:
    - backendRefs: [{name: relay, port: 80}]
      # No limit: a websocket lasts for a whole session.
      timeouts: {request: 0s}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: to-https}
spec:
  parentRefs: [{name: arena, sectionName: plain}]
  rules:
    - filters:
        - type: RequestRedirect
          requestRedirect: {scheme: https, statusCode: 301}
---
# Some controllers run a gateway's proxies in its own namespace, where nothing else is allowed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway}
spec:
  podSelector: {matchLabels: {gateway.networking.k8s.io/gateway-name: arena}}
  policyTypes: [Ingress, Egress]
  ingress: [{}]
  egress: [{}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-the-gateway}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: robot-arena}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {gateway.networking.k8s.io/gateway-name: arena}}
      ports: [{port: 8400}, {port: 8401}]
