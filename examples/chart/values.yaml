# The image that you built from the Dockerfile in this folder.
image: ""
imagePullSecrets: []
# The same namespace as everyone else's --lock-namespace.
lockNamespace: kube-system
# These variables set volmedic's options in both jobs. For example:
#   VOLMEDIC_HANDS_OFF: payments search
#   VOLMEDIC_REQUIRE_MARKS: "true"
env: {}
nodeSelector: {}
tolerations: []
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# The monitor runs `volmedic diagnose` repeatedly, and serves the result at /metrics.txt.
monitor:
  enabled: true
  intervalSeconds: 300  # From 30 to 1200. The alert rules expect a run every half hour.
  # Give this job its own identity in the cloud, with the role volmedic-read. With EKS Pod Identity,
  # leave both empty, and associate the role with the service account RELEASE-monitor.
  awsRoleArn: ""     # For IRSA.
  azureClientId: ""  # For Azure workload identity.
  # This creates a PodMonitor and the alert rules, which need the Prometheus Operator.
  prometheusOperator:
    enabled: false
    labels: {}

# The clean-up deletes duplicate disks after a snapshot, and later deletes those snapshots.
cleanUp:
  enabled: false
  schedule: "17 3 * * *"
  batch: 20
  keepSnapshots: 30d
  # Give this job its own identity in the cloud, with the role volmedic-clean-up. With EKS Pod Identity,
  # leave both empty, and associate the role with the service account RELEASE-clean-up.
  awsRoleArn: ""     # For IRSA.
  azureClientId: ""  # For Azure workload identity.
  # A pod's audit log is lost with the pod, so the job also stores it in ConfigMaps. An admission
  # policy keeps the job away from other ConfigMaps, so this needs Kubernetes 1.30.
  auditToCluster: true
  # The name of a Secret whose key `webhook` has a URL to notify.
  webhookSecret: ""
