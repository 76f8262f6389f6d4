"""The paper's experiments: how well each method recovers an oracle, and from how few trials."""
