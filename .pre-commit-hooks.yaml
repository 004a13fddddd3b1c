- id: snapfreeze
  name: snapfreeze
  description: Reject escaping symlinks, oversized files and colliding names in commits, merges and pushes.
  entry: snapfreeze audit --staged
  language: golang
  # pre-commit before 3.2, as in Debian 12, accepts only these legacy names.
  stages: [commit, merge-commit, push, manual]
  # It reads git's index itself, because pre-commit passes no deletions. It honours --from-ref and --all-files.
  pass_filenames: false
  always_run: true
  # Otherwise pre-commit hides the warnings of a hook that passes.
  verbose: true
