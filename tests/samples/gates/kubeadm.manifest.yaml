# Written by kubeadm.
apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: null
  labels:
    component: kube-controller-manager
  name: kube-controller-manager
  namespace: kube-system
spec:
  containers:
  - command:
    - kube-controller-manager
    - --bind-address=127.0.0.1
    # Keep this one: the café cluster needs it.
    - --leader-elect=true  # on every host
    image: registry.k8s.io/kube-controller-manager:v1.22.4
    name: kube-controller-manager
  hostNetwork: true
status: {}
