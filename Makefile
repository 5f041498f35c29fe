PREFIX   ?= /usr/local
FUZZTIME ?= 5m
# Further flags for go test, such as TESTFLAGS='-v -run Gate'.
TESTFLAGS ?=

HELLO_MAC    := 52:54:00:a1:9c:ae
E2E_PACKAGES  = $(sort $(dir $(shell grep -rlE --include='*_test.go' '^//go:build (.* )?e2e' .)))

.PHONY: build run test race lint guest e2e demo fuzz install clean help

build: ## Build bin/pilotlight
	CGO_ENABLED=0 go build -o bin/pilotlight ./cmd/pilotlight

run: build ## Serve examples/hello on loopback; needs no root
	@echo "In another terminal, try:"
	@echo "  curl 'http://127.0.0.1:8080/ignition?mac=$(HELLO_MAC)'"
	@echo "  bin/pilotlight render examples/hello $(HELLO_MAC)"
	@echo "  bin/pilotlight machines"
	@echo
	bin/pilotlight serve --data-path examples/hello

test: ## Run the tests that need only Go
	go test $(TESTFLAGS) ./...

race: ## Run them under the race detector
	go test -race $(TESTFLAGS) ./...

lint: ## Run go vet, golangci-lint (fetched on first use) and shellcheck
	go vet ./...
	go vet -tags e2e ./...
	.ci/golangci-lint run ./...
	.ci/shellcheck

guest: ## Install the lab's tools and build its guest (root, Debian)
	internal/lab/guest/prepare

# One package at a time: emulated machines miss their deadlines when they are starved of CPU.
e2e: guest ## Boot containers and VMs against the real server (root, Debian)
	go test -tags e2e -count=1 -p 1 -timeout 45m $(TESTFLAGS) $(E2E_PACKAGES)

demo: guest ## Boot three VMs and watch them reach ready (root, Debian)
	go build -o bin/demo ./internal/lab/demo
	bin/demo

fuzz: ## Run each fuzz test for FUZZTIME
	.ci/fuzz $(FUZZTIME)

install: build ## Install pilotlight under DESTDIR and PREFIX
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 0755 bin/pilotlight "$(DESTDIR)$(PREFIX)/bin/pilotlight"

clean: ## Remove what was built in this folder
	rm -rf bin

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-8s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
