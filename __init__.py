"""GPU accounting for Kubernetes. The only public Python API is `gpuledger.schemas.__all__`."""
