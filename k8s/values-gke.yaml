# GKE Standard, with the driver that GKE installs. Autopilot does not allow the agent's privileges.
agent:
  driverRoot: /home/kubernetes/bin/nvidia
