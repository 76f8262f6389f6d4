from prometheus_client import Counter, Gauge, Histogram

INFERENCE_SECONDS = Histogram(
    "arena_relay_inference_seconds",
    "From sending an observation to a policy until its actions are back.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120),
)
OVERHEAD_SECONDS = Histogram(
    "arena_relay_overhead_seconds",
    "The rest of the time between receiving an observation and answering it.",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.5),
)
CONNECTIONS = Gauge(
    "arena_relay_connections", "Evaluators' open sockets.", multiprocess_mode="livesum"
)
REFUSALS = Counter(
    "arena_relay_refusals_total", "Connections and observations turned away.", ["reason"]
)
RECONNECTIONS = Counter("arena_relay_reconnections_total", "Second tries at a policy server.")
FAILURES = Counter("arena_relay_policy_failures_total", "Rollouts that a policy's failure ended.")
CHECKS = Counter("arena_policy_checks_total", "Checks of policy servers.", ["kind", "outcome"])
SERVERS = Gauge(
    "arena_policy_servers",
    "Registered policy servers by health. Every replica reports the same.",
    ["health"],
    multiprocess_mode="livemax",
)
