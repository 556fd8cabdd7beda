apiVersion: kops.k8s.io/v1alpha2
kind: InstanceGroup
metadata:
  name: nodes
---
apiVersion: kops.k8s.io/v1alpha2
kind: Cluster
metadata:
  name: prod.example.com
spec:
  kubernetesVersion: 1.22.4  # until the spring
  sshAccess:
  - 10.0.0.0/8

# The end of the cluster.
---
