# Plans in one job, and applies in another once the `production` environment is approved.
# volmedic is installed from its lock file. Set the variables VOLMEDIC_REPOSITORY (OWNER/NAME) and
# VOLMEDIC_COMMIT. If that repository is private, also give the checkout a token.
# Set the variables TENANT, SUBSCRIPTION, RESOURCE_GROUP, CLUSTER
# and the client ids of two identities:
#   READ_CLIENT    has azure-read.json and rbac-read.yaml, and trusts repo:OWNER/REPO:ref:refs/heads/main
#   REPAIR_CLIENT  also has the repair and record roles, and trusts repo:OWNER/REPO:environment:production
# Both also need "Azure Kubernetes Service Cluster User Role" on the cluster.
# The secret WEBHOOK is optional.
name: free-disks
on:
  workflow_dispatch:
    inputs:
      target:
        description: What to repair, such as "pvc db/data-postgres-0" or "node ip-10-0-1-11"
        required: true
      allow:
        description: The permissions. A dead node needs stop-instance,evict,force-detach.
        default: force-detach
permissions: {id-token: write, contents: read}
env:
  TARGET: ${{ inputs.target }}
  ALLOW: ${{ inputs.allow }}
  CLUSTER: ${{ vars.CLUSTER }}
  RESOURCE_GROUP: ${{ vars.RESOURCE_GROUP }}
  AZURE_TOKEN_CREDENTIALS: AzureCliCredential
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.VOLMEDIC_REPOSITORY }}
          ref: ${{ vars.VOLMEDIC_COMMIT }}
          persist-credentials: false
      - run: |
          pipx run uv sync --locked --no-dev
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - uses: azure/login@v2
        with:
          client-id: ${{ vars.READ_CLIENT }}
          tenant-id: ${{ vars.TENANT }}
          subscription-id: ${{ vars.SUBSCRIPTION }}
      - run: |
          sudo az aks install-cli
          az aks get-credentials --resource-group "$RESOURCE_GROUP" --name "$CLUSTER"
          kubelogin convert-kubeconfig --login azurecli
      - name: Plan
        # Exit code 3 means that the plan has steps. With 4, a step was refused, or needs a right
        # that only the next job has.
        run: |
          read -ra words <<< "$TARGET"
          printf 'With: %s\n\n' "${ALLOW//[^a-z,-]/}" >> "$GITHUB_STEP_SUMMARY"
          printf 'This job can only read. It has not tested the rights of the next job.\n\n' \
            >> "$GITHUB_STEP_SUMMARY"
          volmedic fix --allow "$ALLOW" --save-plan plan.json -o markdown -- "${words[@]}" \
            >> "$GITHUB_STEP_SUMMARY" || [[ $? =~ ^[34]$ && -f plan.json ]]
      - uses: actions/upload-artifact@v4
        with: {name: plan, path: plan.json}
  apply:
    needs: plan
    environment: production
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.VOLMEDIC_REPOSITORY }}
          ref: ${{ vars.VOLMEDIC_COMMIT }}
          persist-credentials: false
      - run: |
          pipx run uv sync --locked --no-dev
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - uses: azure/login@v2
        with:
          client-id: ${{ vars.REPAIR_CLIENT }}
          tenant-id: ${{ vars.TENANT }}
          subscription-id: ${{ vars.SUBSCRIPTION }}
      - run: |
          sudo az aks install-cli
          az aks get-credentials --resource-group "$RESOURCE_GROUP" --name "$CLUSTER"
          kubelogin convert-kubeconfig --login azurecli
      - uses: actions/download-artifact@v4
        with: {name: plan}
      - name: Apply
        env: {VOLMEDIC_NOTIFY: "${{ secrets.WEBHOOK }}"}
        run: >
          volmedic apply plan.json --yes --allow "$ALLOW" --reason "run $GITHUB_RUN_ID"
          --audit-log audit.jsonl --audit-to-cluster -o markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: audit, path: audit.jsonl}
