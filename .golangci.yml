version: "2"
linters:
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - gocyclo
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      # Descriptors that were only read, and buffered writers whose Flush is checked.
      exclude-functions:
        - (*os.File).Close
        - (io.ReadCloser).Close
        - (github.com/snapfreeze/snapfreeze/internal/base/sys.FD).Close
        - golang.org/x/sys/unix.Close
        - fmt.Fprintf
        - fmt.Fprintln
        - os.Remove
        - os.RemoveAll
    gocyclo:
      min-complexity: 22
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/snapfreeze/snapfreeze
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
