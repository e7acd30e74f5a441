BUILD_PACKAGES := build-essential pkg-config libglib2.0-dev libjansson-dev libibumad-dev \
	libibverbs-dev libev-dev libyaml-dev libsystemd-dev libsqlite3-dev libmicrohttpd-dev \
	libncurses-dev libexpat1-dev zlib1g-dev libcrypt-dev libgnutls28-dev python3
TEST_PACKAGES := check ibsim-utils libumad2sim0 infiniband-diags libibmad-dev libibnetdisc-dev \
	libwrap0 ibverbs-providers libopensm9 libosmcomp5 libosmvendor5 libopamgt-dev python3-pytest python3-pytest-xdist \
	python3-jsonschema python3-yaml clang clang-format clang-tidy libclang-rt-dev mypy flake8 \
	gcovr strace systemd debhelper lintian dpkg-dev man-db git curl openssl sqlite3
# For the web page.
TEST_PACKAGES += chromium chromium-driver python3-selenium eslint
# For `make test-kernel`.
TEST_PACKAGES += qemu-system-x86 mmdebstrap e2fsprogs kmod libelf1 sparse shellcheck
# Installing these would start their services: a second subnet manager, on a host with an adapter.
PEER_PACKAGES := opensm opa-fm opa-basic-tools opa-fastfabric prometheus \
	slurmctld slurm-client slurm-wlm-basic-plugins

AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
# `make deps demo` and `make deps install` spare a new user the test tools.
ONLY_BUILDS := $(if $(filter-out all demo install,$(AFTER_DEPS)),,$(AFTER_DEPS))

.PHONY: deps

deps: ## Install what building and testing need, on Debian 12
	$(AS_ROOT) apt-get update -qq
	$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
		$(BUILD_PACKAGES) $(if $(ONLY_BUILDS),,$(TEST_PACKAGES))
ifeq ($(ONLY_BUILDS),)
	mkdir -p build/peers/debs
	cd build/peers/debs && apt-get download -qq $(PEER_PACKAGES)
	for deb in build/peers/debs/*.deb; do dpkg-deb -x $$deb build/peers; done
	rm -r build/peers/debs
endif
