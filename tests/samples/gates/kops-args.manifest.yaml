apiVersion: v1
kind: Pod
metadata:
  labels:
    k8s-app: kube-controller-manager
  name: kube-controller-manager
spec:
  containers:
  - args:
    - --log-file=/var/log/kube-controller-manager.log
    - /usr/local/bin/kube-controller-manager
    - "--feature-gates=CSIMigration=true"
    - --feature-gates
    - 'EphemeralContainers=true, TTLAfterFinished=true'
    - --v=2
    command: [/go-runner]
    image: registry.k8s.io/kube-controller-manager-amd64:v1.22.4@sha256:0123
    name: kube-controller-manager
