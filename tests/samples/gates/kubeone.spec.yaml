apiVersion: kubeone.k8c.io/v1beta2
kind: KubeOneCluster
versions:
  kubernetes: "1.22.4"
controlPlaneComponents:
  controllerManager:
    featureGates:
