# One build of the client puts its access code in the query, so turn off the gateway's access log.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: official-client}
spec:
  parentRefs: [{name: arena, sectionName: official-client}]
  rules:
    - matches:
        - path: {type: Exact, value: /version_check}
        - path: {type: Exact, value: /validate_evaluator_access}
        - path: {type: Exact, value: /get_policies_to_compare}
        - path: {type: Exact, value: /upload_eval_data}
        - path: {type: Exact, value: /terminate_session}
      backendRefs: [{name: broker, port: 80}]
      timeouts: {request: 1h}
