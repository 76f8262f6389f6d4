"""The protocols that policy servers speak. Each has three calls: connect, infer and reset."""
