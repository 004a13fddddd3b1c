# "goreleaser release --snapshot --clean" builds everything into dist/, and publishes nothing.
version: 2
project_name: snapfreeze

before:
  hooks:
    - scripts/manuals.sh build

builds:
  - env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [urfave_cli_no_docs]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - files:
      - LICENSE
      - README.md
      - CHANGELOG.md
      - docs/*
      - examples/*.*
      - testdata/manifests
      - { src: build/*, dst: share, strip_parent: true }
    format_overrides:
      - goos: windows
        formats: [zip]

nfpms:
  - formats: [deb]
    maintainer: The snapfreeze authors
    description: Freeze a directory tree, prove that nothing in it reaches outside, and give it a digest
    license: Apache-2.0
    section: utils
    suggests: [git]
    contents:
      - { src: LICENSE, dst: /usr/share/doc/snapfreeze/copyright }
      # The manual keeps the repository's layout, so that its links hold.
      - { src: LICENSE, dst: /usr/share/doc/snapfreeze/LICENSE }
      - { src: README.md, dst: /usr/share/doc/snapfreeze/README.md }
      - { src: CHANGELOG.md, dst: /usr/share/doc/snapfreeze/CHANGELOG.md }
      - { src: docs, dst: /usr/share/doc/snapfreeze/docs }
      - { src: examples/*.*, dst: /usr/share/doc/snapfreeze/examples/ }
      - { src: testdata/manifests, dst: /usr/share/doc/snapfreeze/testdata/manifests }
      - { src: build/snapfreeze.1.gz, dst: /usr/share/man/man1/snapfreeze.1.gz }
      - { src: build/snapfreeze.bash, dst: /usr/share/bash-completion/completions/snapfreeze }
      - { src: build/snapfreeze.zsh, dst: /usr/share/zsh/vendor-completions/_snapfreeze }
      - { src: build/snapfreeze.fish, dst: /usr/share/fish/vendor_completions.d/snapfreeze.fish }

release:
  disable: true
