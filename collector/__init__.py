"""The node agent and the cluster watcher."""
