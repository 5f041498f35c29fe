PREFIX   ?= /usr/local
FUZZTIME ?= 5m
# Further flags for go test, such as TESTFLAGS='-v -run Gate'.
TESTFLAGS ?=
# Both Terraform and OpenTofu look here before they ask a registry.
PLUGIN_DIR       ?= $(HOME)/.terraform.d/plugins
PROVIDER_VERSION ?= 0.1.0

# For tests too, so that they and the build share one compiler cache.
export CGO_ENABLED ?= 0

HELLO_MAC := 52:54:00:a1:9c:ae

# The files outside internal/testing/e2e that have the e2e tag, and their tests.
E2E_FILES = $(shell grep -rlE --include='*_test.go' --exclude-dir=e2e '^//go:build (.* )?e2e' .)
E2E_TESTS = $(shell grep -hoP '^func \KTest\w+' $(E2E_FILES) | paste -sd '|')
# make e2e leaves these tests to make e2e-long, and with -short it runs only some cases of the others.
E2E_LONG  = TestVMRelay|TestVMGuides|TestTheAPIsAndMatchboxsTestsPassOnEtcd|TestTenThousandMachinesByKeyboard
E2E_LONG := $(E2E_LONG)|TestARolloutGoesOnWhenItsReplicaDies|TestAMachineThatIsOffHoldsARolloutAndGoesSilent
E2E_LONG := $(E2E_LONG)|TestVMsThatAreOffReachReadyFromOneApply|TestVMBootsFromMediaWithNoDHCP|TestVMTPM
E2E_SHORT = -short
E2E_GO    = go test -tags e2e -count=1 -timeout 60m $(E2E_SHORT)
# How many packages, and how many tests with containers, run at once. Both spend much of their time waiting.
E2E_PACKAGES_AT_ONCE   ?= 4
E2E_CONTAINERS_AT_ONCE ?= 8
KUBERNETES_TESTS       ?= TestKubernetes

.PHONY: build run test race lint guest e2e e2e-vms e2e-packages e2e-containers e2e-long e2e-firmware e2e-accidents
.PHONY: e2e-kubernetes e2e-systems e2e-real peers limits bench demo fuzz kills promises dist install install-provider clean help

build: ## Build bin/pilotlight
	go build -o bin/pilotlight ./cmd/pilotlight

run: build ## Serve examples/hello on loopback; needs no root
	@echo "In another terminal, try:"
	@echo "  curl 'http://127.0.0.1:8080/ignition?mac=$(HELLO_MAC)'"
	@echo "  bin/pilotlight render examples/hello $(HELLO_MAC)"
	@echo "  bin/pilotlight machines"
	@echo
	bin/pilotlight serve --data-path examples/hello --dashboard-link

# Several packages spend their time waiting, so more run at once than there may be cores.
test: ## Run the tests that need only Go
	go test -p 4 $(TESTFLAGS) ./...

race: ## Run them under the race detector
	CGO_ENABLED=1 go test -race -timeout 30m $(TESTFLAGS) ./...

lint: ## Run go vet, golangci-lint (fetched on first use) and shellcheck
	go vet ./...
	go vet -tags e2e,firmware,accidents,systems,peers,limits ./...
	.ci/golangci-lint run ./...
	.ci/shellcheck

guest: ## Install the lab's tools and build its guest (root, Debian)
	internal/testing/lab/guest/prepare

# Emulated machines miss their deadlines when they are starved of CPU, so only work that yields to them runs beside
# them. Containers cannot yield: each of their services is a session, which Linux gives a full share, nice or not.
e2e: guest ## Boot containers and VMs against the real server, as CI does (root, Debian)
	@$(MAKE) --no-print-directory --jobs 2 --output-sync e2e-vms e2e-packages
	@$(MAKE) --no-print-directory e2e-containers
	@$(MAKE) --no-print-directory e2e-kubernetes KUBERNETES_TESTS=TestKubernetesFromTerraform

e2e-long: ## Run make e2e with the tests and cases that CI leaves out (root, Debian)
	@$(MAKE) --no-print-directory e2e E2E_SHORT= E2E_LONG=none

# This skips all but TestVM, which leaves -run free for TESTFLAGS.
e2e-vms:
	$(E2E_GO) -skip '^(Test[^V]|TestV[^M]|($(E2E_LONG))$$)' $(TESTFLAGS) ./internal/testing/e2e

# This names its tests, to leave out those that make test has run.
e2e-packages:
	@nice -n 5 $(E2E_GO) -p $(E2E_PACKAGES_AT_ONCE) -run '^($(E2E_TESTS))$$' -skip '^($(E2E_LONG))$$' $(TESTFLAGS) \
	  $(sort $(dir $(E2E_FILES)))

e2e-containers:
	$(E2E_GO) -parallel $(E2E_CONTAINERS_AT_ONCE) -skip '^(TestVM|TestKubernetes|($(E2E_LONG))$$)' $(TESTFLAGS) \
	  ./internal/testing/e2e

e2e-kubernetes: guest ## Build real clusters with kubeadm, and interrupt them (root, Debian, micromamba)
	$(E2E_GO) -run '^$(KUBERNETES_TESTS)' $(TESTFLAGS) ./internal/testing/e2e

e2e-firmware: guest ## Boot every kind of firmware, and beside other DHCP servers (root, Debian)
	go test -tags e2e,firmware -count=1 -timeout 60m -v -run 'TestFirmware|TestVM(Cluster|Relay)' $(TESTFLAGS) ./internal/testing/e2e

e2e-accidents: guest ## Lose records, change MACs and remove groups under installed VMs; interrupt Terraform (root, Debian)
	go test -tags e2e,accidents -count=1 -timeout 60m -v -run TestAccidents $(TESTFLAGS) ./internal/testing/e2e

e2e-systems: guest ## Install to second disks, fail in Ignition, and boot with SELinux enforcing (root, Debian)
	go test -tags e2e,systems -count=1 -timeout 90m -v -run TestSystem $(TESTFLAGS) ./internal/testing/e2e

e2e-real: guest ## Boot the examples on RELEASE: 'flatcar stable', 'fedora-coreos stable' or a folder (root, Debian)
	go test -tags e2e,systems -count=1 -timeout 3h -v -run TestRealRelease $(TESTFLAGS) ./internal/testing/e2e

peers: ## Run beside the real Matchbox, Butane, flatcar-install and sushy-tools; see docs/testing.md
	go test -tags e2e,peers -count=1 -timeout 60m -v -run Peer $(TESTFLAGS) \
	  ./internal/cli ./internal/matchbox ./internal/testing/butanetest ./internal/testing/e2e

# These tests are not named for it, and try a limit from both sides too.
LIMIT_TESTS = TestConformanceOnBolt|TestTransfersAreCapped

limits: ## Try each limit just under and just over, with 4 GB of memory (needs 17 GB of disk)
	go test -tags e2e,limits -count=1 -timeout 30m -parallel 8 -exec 'prlimit --data=4000000000' -v \
	  -run '^(TestLimit|($(LIMIT_TESTS))$$)' $(TESTFLAGS) ./boot/... ./ignition ./internal/api ./internal/testing/limits ./store

bench: build ## Measure beside Matchbox, dnsmasq and nginx (root, Debian); see docs/performance.md
	internal/testing/lab/guest/install-packages nginx-light
	.ci/etcd
	go build -o bin/bench ./internal/testing/bench
	bin/bench $(BENCHFLAGS)

demo: guest ## Boot three VMs and watch them reach ready (root, Debian)
	go build -o bin/demo ./internal/testing/lab/demo
	bin/demo

fuzz: ## Run each fuzz test for FUZZTIME
	.ci/fuzz $(FUZZTIME)

kills: ## Kill the server 200 times under load, and check that no report or grant is lost
	go test -count=1 -v -timeout 30m -run TestKilledUnderLoad ./internal/server -kills 200

promises: ## Add new names to internal/testing/promises, and write the schemas
	go test -count=1 -run 'Promised|OpenAPI|Metrics|Routes|Schemas' ./internal/testing/promises ./internal/cli ./internal/provider -update

dist: ## Build the archives, packages and checksums of a version into dist/
	internal/packaging/build dist

install: build ## Install pilotlight under DESTDIR and PREFIX
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 0755 bin/pilotlight "$(DESTDIR)$(PREFIX)/bin/pilotlight"

install-provider: ## Install the Terraform provider under PLUGIN_DIR
	go build -o bin/terraform-provider-pilotlight ./cmd/terraform-provider-pilotlight
	set -e; for host in registry.terraform.io registry.opentofu.org; do \
	  dir="$(PLUGIN_DIR)/$$host/pilotlight-boot/pilotlight/$(PROVIDER_VERSION)/$$(go env GOOS)_$$(go env GOARCH)"; \
	  install -d "$$dir"; \
	  install -C -m 0755 bin/terraform-provider-pilotlight "$$dir/terraform-provider-pilotlight_v$(PROVIDER_VERSION)"; \
	done

clean: ## Remove what was built in this folder
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-17s %s\n", $$1, $$2}' $(MAKEFILE_LIST)
