{{- if .Values.cleanUp.enabled }}
{{- $job := dict "root" . "name" "clean-up" "values" .Values.cleanUp }}
{{- $role := printf "%s-chart-clean-up" .Release.Name }}
{{ include "volmedic.account" $job }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {{- include "volmedic.subject" $job | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: {{ quote .Values.lockNamespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, delete]
  {{- if .Values.cleanUp.auditToCluster }}
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, create, update, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  namespace: {{ quote .Values.lockNamespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }}}
subjects:
  - {{- include "volmedic.subject" $job | nindent 4 }}
{{- if .Values.cleanUp.auditToCluster }}
---
# RBAC cannot limit the right to write ConfigMaps to the names of audit records, so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $role }}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [configmaps]
  matchConditions:
    - name: clean-up
      expression: >
        request.userInfo.username ==
        "system:serviceaccount:{{ .Release.Namespace }}:{{ include "volmedic.name" $job }}"
  validations:
    - expression: >
        (object == null ? oldObject : object).metadata.name.startsWith("volmedic-run-")
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $role }}
spec:
  policyName: {{ $role }}
  validationActions: [Deny]
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "volmedic.name" $job }}
spec:
  schedule: {{ quote .Values.cleanUp.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      # Without a deadline, a pod that stays Pending would block every later night.
      activeDeadlineSeconds: 21600
      template:
        metadata:
          labels: {{- include "volmedic.podLabels" $job | nindent 12 }}
        spec:
          {{- include "volmedic.podSpec" $job | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: clean-up
              {{- include "volmedic.container" $job | nindent 14 }}
              resources: {{ toJson .Values.resources }}
              command:
                - volmedic
                - fix
                - --playbook=duplicate-volume
                - --batch={{ int .Values.cleanUp.batch }}
                - --max-volumes={{ int .Values.cleanUp.batch }}
                - {{ printf "--keep-snapshots=%v" .Values.cleanUp.keepSnapshots | quote }}
                - {{ printf "--lock-namespace=%v" .Values.lockNamespace | quote }}
                - --audit-log=audit.jsonl
                {{- if .Values.cleanUp.auditToCluster }}
                - --audit-to-cluster
                {{- end }}
                - --reason=nightly
                - --yes
                - --allow=delete-volume,delete-snapshot
              env:
                {{- include "volmedic.env" . | nindent 16 }}
              {{- with .Values.cleanUp.webhookSecret }}
                - name: VOLMEDIC_NOTIFY
                  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: webhook}}
              {{- end }}
{{- end }}
