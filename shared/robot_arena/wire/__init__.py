"""What crosses the network: the policy websocket and the API's models."""
