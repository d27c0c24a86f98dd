# Cordon is pure Go, and cordon-init must be a static program.
export CGO_ENABLED := 0

# With the flags of a build, these share its compiled libraries. The providers' SDKs alone take minutes.
test lint dist: export GOFLAGS += -trimpath

PREFIX ?= $(HOME)/.local

.PHONY: build demo install test lint bench clean

build:
	go build -trimpath -o bin/ ./cmd/...
	[ "$$(go env GOOS)" = linux ] || GOOS=linux go build -trimpath -o bin/cordon-init-linux ./cmd/cordon-init

# A step has no network, so the tests' dependencies are fetched first.
demo: build
	go list -deps -test ./policy >/dev/null
	bin/cordon run -- go test ./policy

install: build
	install -d "$(DESTDIR)$(PREFIX)/bin"
	install -m 755 bin/cordon bin/cordon-init* bin/cordon-extra "$(DESTDIR)$(PREFIX)/bin"

# Packages start in this order, and the slowest should not start last.
test:
	go run ./internal/testenv/report -count=1 -vet=off -timeout=20m ./cmd/... ./sandbox/docker ./sandbox/oci ./...

.PHONY: test-vm
test-vm:
	test/vm/run.sh

.PHONY: test-kube
test-kube:
	test/kube/run.sh

.PHONY: test-live
test-live:
	test/live/run.sh

# QRITON_HLM picks the version of qriton-hlm, or is "none". docs/workbenches.md has the licences.
HLM_ENV ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cordon-hlm-env

.PHONY: hlm-image
hlm-image: build
	containers/hlm-env.sh "$(HLM_ENV)"
	containers/hlm-image.sh bin/cordon "$(HLM_ENV)" --name hlm

# After this, `make test` runs the workbenches too.
.PHONY: hlm-test-env
hlm-test-env: build
	test/hlm/prepare.sh bin/cordon

lint:
	go vet -tags live,kube ./...
	go run ./test/portable darwin/arm64 linux/arm64
	golangci-lint run ./...

bench: build
	go run ./bench $(BENCHFLAGS)

.PHONY: bench-shield
bench-shield:
	go run ./bench/shield "$$(go env GOROOT)/src"

.PHONY: bench-energy
bench-energy: build
	go run ./bench/energy -env "$$(test/hlm/prepare.sh bin/cordon)" $(BENCHFLAGS)

.PHONY: bench-hlm
bench-hlm: build
	go run ./bench/hlm -env "$$(test/hlm/prepare.sh bin/cordon)" $(BENCHFLAGS)

# RECALL_PYTHON names any interpreter that has torch and transformers.
.PHONY: bench-recall
bench-recall: $(if $(RECALL_PYTHON),,build)
	go run ./bench/recall -python "$(or $(RECALL_PYTHON),$$(test/hlm/prepare.sh bin/cordon)/env/bin/python3)" $(BENCHFLAGS)

.PHONY: dist
dist:
	rm -rf dist
	go run ./packaging $(if $(VERSION),-version "$(VERSION)") $(if $(PLATFORMS),-platforms "$(PLATFORMS)")

clean:
	rm -rf bin dist
