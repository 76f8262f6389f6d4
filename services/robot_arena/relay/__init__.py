"""The blind websocket proxy, and the checks on policy servers."""
