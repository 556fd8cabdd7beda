# Checks each night that any one node can be drained, and on request a certain drain or upgrade.
# An upgrade's own workflow can call this one first. It needs only the read roles.
# volmedic is installed from its lock file. Set the variables VOLMEDIC_REPOSITORY (OWNER/NAME) and
# VOLMEDIC_COMMIT. If that repository is private, also give the checkout a token.
# Set the variables READ_ROLE, AWS_REGION and CLUSTER.
name: preflight
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
    inputs:
      nodes: {description: "Nodes to drain together, with spaces between", type: string}
      upgrade-to: {description: "A Kubernetes version, such as 1.31", type: string}
  workflow_call:
    inputs:
      nodes: {type: string}
      upgrade-to: {type: string}
permissions: {id-token: write, contents: read}
env:
  NODES: ${{ inputs.nodes }}
  UPGRADE_TO: ${{ inputs.upgrade-to }}
  CLUSTER: ${{ vars.CLUSTER }}
jobs:
  preflight:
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
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.READ_ROLE }}", aws-region: "${{ vars.AWS_REGION }}"}
      - run: aws eks update-kubeconfig --name "$CLUSTER"
      # Exit 3 (a finding) and exit 1 (something could not be read) both fail the job.
      - name: Drain
        run: |
          read -ra nodes <<< "$NODES"
          volmedic preflight --details -o markdown -- "${nodes[@]/#/node/}" >> "$GITHUB_STEP_SUMMARY"
      - name: Upgrade
        if: ${{ !cancelled() && inputs.upgrade-to }}
        run: volmedic preflight --upgrade-to "$UPGRADE_TO" --details -o markdown >> "$GITHUB_STEP_SUMMARY"
