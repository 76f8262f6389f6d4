# Scales workers on their backlog. It needs KEDA, and Prometheus at the address in scalers.yaml.
# Take these workers out of the overlay's `replicas`, or each apply resets them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scalers.yaml]
