# The `official-client` component, for use after `gateway`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [route.yaml]
patches:
  # A host of its own, so that nothing else is reachable without TLS.
  - target: {kind: Gateway, name: arena}
    patch: |
      - op: add
        path: /spec/listeners/-
        value: {name: official-client, hostname: robots.example.org, port: 80, protocol: HTTP}
