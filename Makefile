# `make help` lists the targets. Everything built goes under build/.

VERSION := 0.1.0
CFLAGS ?= -O2 -g -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(JOBS))

# In `make deps demo`, the rest waits for the packages, and then asks pkg-config anew.
AFTER_DEPS := $(if $(filter deps,$(MAKECMDGOALS)),$(filter-out deps,$(MAKECMDGOALS)))

ifneq ($(AFTER_DEPS),)
include mk/deps.mk
.PHONY: after-deps $(AFTER_DEPS)
$(AFTER_DEPS): after-deps ; @:
after-deps: deps ; @$(MAKE) $(AFTER_DEPS)
else

PACKAGES := glib-2.0 jansson libibumad yaml-0.1 libsystemd sqlite3 libmicrohttpd ncursesw expat zlib \
	libcrypt gnutls
BASE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DMAISM_VERSION='"$(VERSION)"' -I. -Iinclude -pthread \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR) \
	$(PACKAGE_FLAGS)
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I $(PACKAGES) 2>/dev/null))
LIBS = -pthread -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lev -lm

sources = $(sort $(shell find $(wildcard $(1)) /dev/null -name '$(or $(2),*.c)'))
objects = $(patsubst %.c,build/$(1)/%.o,$(2))
only = $(if $(ONLY),$(foreach name,$(1),$(if $(findstring $(ONLY),$(name)),$(name))),$(1))

CLI_SOURCES := $(call sources,sm/cli)
PRELOAD_SOURCES := $(call sources,hw/sim/preload)
CORE_SOURCES := $(filter-out $(CLI_SOURCES) $(PRELOAD_SOURCES),$(call sources,ib hw mai sm))

.PHONY: all demo clean help
.SECONDARY:
.DELETE_ON_ERROR:

all: build/bin/maism ## Build the program and its libraries

# A variant is the whole tree compiled one way, under build/NAME.
# $(1) name, $(2) compiler, $(3) flags for compiling and linking.
define variant
build/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	@echo "  CC $(1) $$<"
	@$(2) $$(BASE_FLAGS) $$(CPPFLAGS) $(3) $$(FILE_FLAGS) -MMD -MP -c -o $$@ $$<

build/$(1)/core.a: $(call objects,$(1),$(CORE_SOURCES))
	@rm -f $$@ && $$(AR) rcsT $$@ $$^

build/$(1)/maism: $(call objects,$(1),$(CLI_SOURCES)) build/$(1)/core.a
	@echo "  LD $$@"
	@$(2) $(3) $$(LDFLAGS) -o $$@ $$^ $$(LIBS)

-include $(call sources,build/$(1),*.d)
endef

$(eval $(call variant,release,$$(CC),$$(CFLAGS)))

build/bin/maism: build/release/maism
	@install -D $< $@

demo: all ## Bring a simulated fabric up, with no hardware and no root
	@build/bin/maism demo

include $(sort $(wildcard mk/*.mk))

clean: ## Remove what was built, but keep the unpacked test peers
	rm -rf $(filter-out build/peers,$(wildcard build/*))

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' Makefile mk/*.mk | sed -E 's/:.*## /\t/' | expand -t 16

endif
