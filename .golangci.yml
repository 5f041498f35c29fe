version: "2"

run:
  build-tags: [e2e, firmware, accidents, systems, peers, limits]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bidichk
    - durationcheck
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - wastedassign
  settings:
    exhaustive:
      check: [switch]
      ignore-enum-types: ^reflect\.Kind$
      # A default clause is for what comes from outside, and does not excuse a missing case.
      default-signifies-exhaustive: false
    errorlint:
      # %v is sometimes meant: it keeps a cause out of the caller's reach.
      errorf: false
    staticcheck:
      # The defaults, less the "quick fix" suggestions, which are matters of taste.
      checks: [all, -QF*, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
