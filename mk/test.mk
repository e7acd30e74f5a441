# Each tests/**/test_*.c is one Check program. Those named test_*_threads.c run under TSan too.
# `make unit ONLY=sm/sa` runs those whose path holds that text.

UNIT_SOURCES := $(call only,$(call sources,tests,test_*.c))
SUPPORT_SOURCES := $(call sources,tests/support)
ASAN_FLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
TSAN_FLAGS := -O1 -g -fsanitize=thread
TEST_ENV := G_SLICE=always-malloc CK_DEFAULT_TIMEOUT=120 TSAN_OPTIONS=halt_on_error=1

# $(1) variant, $(2) its flags.
define unit_variant
$(call variant,$(1),$$(CC),$(2))

build/$(1)/support.a: $(call objects,$(1),$(SUPPORT_SOURCES))
	@rm -f $$@ && $$(AR) rcsT $$@ $$^

build/$(1)/tests/%.test: build/$(1)/tests/%.o build/$(1)/support.a build/$(1)/core.a
	@$$(CC) $(2) -o $$@ $$^ $$(LIBS) $$(shell pkg-config --libs check)

run/$(1)/%: build/$(1)/%.test
	@$(TEST_ENV) $$<
endef

$(eval $(call unit_variant,asan,$(ASAN_FLAGS)))
$(eval $(call unit_variant,tsan,$(TSAN_FLAGS)))

.PHONY: test unit system

unit: $(UNIT_SOURCES:%.c=run/asan/%) $(patsubst %.c,run/tsan/%,$(filter %_threads.c,$(UNIT_SOURCES))) ## Run the Check suites under the sanitizers

system: all ## Run the built program against stock tools
	$(PYTHON) -B -m pytest -q -p no:cacheprovider -n $(JOBS) --dist loadgroup tests/system $(if $(ONLY),-k '$(ONLY)')

test: ## Run every test
	@$(MAKE) unit
	@$(MAKE) system
