# Debian's kernel and systemd in QEMU, with adapters that are cabled to the simulator.
# The module is loaded in that guest only. `make test-kernel ONLY=upgrade` runs some of the tests.

# The last release, from which the tests upgrade.
RELEASE_COMMIT := dbb2e75cbd7b0338aa408a9c24e40a6c22520a2e

# Made again when what makes it has changed, and not whenever a checkout touches that.
GUEST_FILES := $(sort $(wildcard tests/kernel/guest/*))
GUEST_STAMP := build/kernel/guest/made-$(firstword $(shell cat $(GUEST_FILES) </dev/null | cksum))
MODULE_FILES := tests/kernel/module/Kbuild $(wildcard tests/kernel/module/*.[ch])
RELEASE := build/kernel/release-$(RELEASE_COMMIT)

.PHONY: test-kernel new-guest lint-shell

new-guest:
	@echo "  IMAGE build/kernel/guest"
	@rm -rf build/kernel/guest build/kernel/simhca.ko && mkdir -p build/kernel
	@$(AS_ROOT) tests/kernel/guest/make-image build/kernel/guest && touch $(GUEST_STAMP)

# clang-tidy cannot read kernel code. The kernel's own checker, sparse, runs here instead.
build/kernel/simhca.ko: $(MODULE_FILES) $(if $(wildcard $(GUEST_STAMP)),,new-guest)
	@echo "  KO $@"
	@rm -rf build/kernel/module && install -Dm 644 -t build/kernel/module $(MODULE_FILES)
	@env -u MAKEFLAGS make -s -C build/kernel/guest/headers M="$(CURDIR)/build/kernel/module" \
		W=1 KCFLAGS=$(WERROR) C=1 CF=$(if $(WERROR),-Wsparse-error) CONFIG_DEBUG_INFO_BTF_MODULES= modules
	@strip --strip-debug -o $@ build/kernel/module/simhca.ko

tidy/tests/kernel/module/%: ;

build/kernel/bridge: build/release/tests/kernel/bridge.o build/release/core.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -o $@ $^ $(LIBS)

# Without optimisation, which would take most of the time.
$(RELEASE).deb:
	@echo "  DEB $@"
	@git cat-file -e $(RELEASE_COMMIT) || \
		{ echo "The upgrade test needs the history: run git fetch --unshallow"; exit 1; }
	@rm -rf build/kernel/release* && mkdir -p $(RELEASE)
	@git archive $(RELEASE_COMMIT) | tar -x -C $(RELEASE)
	@$(MAKE) -C $(RELEASE) deb CFLAGS=-O0 WERROR= >$(RELEASE)/log 2>&1 || { cat $(RELEASE)/log; exit 1; }
	@mv $(RELEASE)/build/maism_*.deb $@ && rm -r $(RELEASE)

# Each worker has a guest with one processor.
test-kernel: build/kernel/simhca.ko $(RELEASE).deb build/kernel/bridge deb ## Run the package on Debian's kernel and systemd, in QEMU
	$(PYTHON) -B -m pytest -qx -p no:cacheprovider -n $(if $(filter 1,$(JOBS)),0,2) tests/kernel \
		$(if $(ONLY),-k '$(ONLY)')

lint: lint-shell

lint-shell:
	@shellcheck --shell=bash --severity=warning .ci/run tests/system/tools/reader.sh \
		$(filter-out %.service,$(GUEST_FILES))
