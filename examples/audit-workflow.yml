# Copy this to .github/workflows/snapfreeze.yml. Set the repository variables SNAPFREEZE_URL, a git
# URL of snapfreeze, and SNAPFREEZE_COMMIT, the commit to use.
name: snapfreeze
on: pull_request
permissions:
  contents: read
jobs:
  audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # The default ref is the pull request's merge commit. Auditing it also finds what only the merge introduces,
          # such as Readme on the branch and README on the base. The full history leads to the merge base.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - name: Install snapfreeze
        env:
          URL: ${{ vars.SNAPFREEZE_URL }}
          COMMIT: ${{ vars.SNAPFREEZE_COMMIT }}
        run: |
          git clone --quiet "$URL" "$RUNNER_TEMP/snapfreeze"
          git -C "$RUNNER_TEMP/snapfreeze" checkout --quiet "$COMMIT"
          go install -C "$RUNNER_TEMP/snapfreeze" .
      # The policy is the base branch's .snapfreeze.toml, so a pull request cannot relax it.
      - name: Audit what the pull request introduces
        run: snapfreeze audit --since "refs/remotes/origin/$GITHUB_BASE_REF" --format github
