# Plans in one job, and applies in another once the `production` environment is approved.
# Set the variables VOLMEDIC_SOURCE (a git+https URL), AWS_ROLE, AWS_REGION and CLUSTER.
name: free-a-disk
on:
  workflow_dispatch:
    inputs:
      claim: {description: The claim's name, required: true}
      namespace: {description: Its namespace, required: true}
permissions: {id-token: write, contents: read}
env:
  CLAIM: ${{ inputs.claim }}
  NAMESPACE: ${{ inputs.namespace }}
  CLUSTER: ${{ vars.CLUSTER }}
  SOURCE: ${{ vars.VOLMEDIC_SOURCE }}
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.AWS_ROLE }}", aws-region: "${{ vars.AWS_REGION }}"}
      - run: pipx install "$SOURCE" && aws eks update-kubeconfig --name "$CLUSTER"
      - name: Plan
        # Exit 3 says that the plan has steps.
        run: >
          volmedic fix pvc "$CLAIM" -n "$NAMESPACE" --save-plan plan.json -o markdown
          >> "$GITHUB_STEP_SUMMARY" || [ $? -eq 3 ]
      - uses: actions/upload-artifact@v4
        with: {name: plan, path: plan.json}
  apply:
    needs: plan
    environment: production
    runs-on: ubuntu-latest
    steps:
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.AWS_ROLE }}", aws-region: "${{ vars.AWS_REGION }}"}
      - run: pipx install "$SOURCE" && aws eks update-kubeconfig --name "$CLUSTER"
      - uses: actions/download-artifact@v4
        with: {name: plan}
      - name: Apply
        run: >
          volmedic apply plan.json --yes --allow force-detach --reason "run $GITHUB_RUN_ID"
          --audit-log audit.jsonl -o markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with: {name: audit, path: audit.jsonl}
