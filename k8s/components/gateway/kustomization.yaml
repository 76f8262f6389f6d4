# Gateway API routes in place of the Ingress. It needs a controller, and its class in gateway.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [gateway.yaml]
patches:
  - patch: |
      $patch: delete
      apiVersion: networking.k8s.io/v1
      kind: Ingress
      metadata: {name: arena}
  # Some controllers refuse to upgrade a connection without it.
  - target: {kind: Service, name: relay}
    patch: |
      - {op: add, path: /spec/ports/0/appProtocol, value: kubernetes.io/ws}
