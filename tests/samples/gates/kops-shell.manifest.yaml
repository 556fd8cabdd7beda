apiVersion: v1
kind: Pod
metadata:
  labels:
    k8s-app: kube-controller-manager
  name: kube-controller-manager
spec:
  containers:
  - command:
    - /bin/sh
    - -c
    - mkfifo /tmp/pipe; (tee -a /var/log/kube-controller-manager.log < /tmp/pipe &
      ) ; exec /usr/local/bin/kube-controller-manager --allocate-node-cidrs=true
      --leader-elect=true --v=2 > /tmp/pipe 2>&1
    image: k8s.gcr.io/kube-controller-manager:v1.22.4
    name: kube-controller-manager
