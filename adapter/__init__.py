"""GPU metrics for HorizontalPodAutoscalers: custom.metrics.k8s.io, served from the stream of samples."""
