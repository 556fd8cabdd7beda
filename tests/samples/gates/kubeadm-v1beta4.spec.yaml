apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.22.4
controllerManager:
  extraArgs:
    - name: v
      value: "2"
featureGates:
  EtcdLearnerMode: true
