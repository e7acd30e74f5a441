# Each tests/fuzz/fuzz_NAME.c is a libFuzzer target, with seeds in tests/fuzz/seeds/NAME.

FUZZ_SECONDS ?= 300
FUZZ_NAMES := $(call only,$(patsubst tests/fuzz/fuzz_%.c,%,$(call sources,tests/fuzz,fuzz_*.c)))
FUZZ_FLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all

$(eval $(call variant,fuzz,clang,$(FUZZ_FLAGS)))

build/fuzz/support.a: $(call objects,fuzz,$(call sources,tests/support))
	@rm -f $@ && $(AR) rcsT $@ $^

build/fuzz/%.fuzzer: build/fuzz/tests/fuzz/fuzz_%.o build/fuzz/support.a build/fuzz/core.a
	@clang $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ $(LIBS) $(shell pkg-config --libs check)

# This one runs a whole daemon on each input of places and values. Tracing comparisons teaches it
# nothing, and with so many features the entropic schedule would take half its time.
UNTRACED := $(addprefix __sanitizer_cov_trace_,switch $(foreach n,1 2 4 8,cmp$(n) const_cmp$(n)))
build/fuzz/smp_reply.fuzzer: LIBS += $(foreach f,$(UNTRACED),-Wl,--wrap=$(f),--defsym=__wrap_$(f)=trace_nothing)
fuzz/smp_reply: FUZZ_OPTIONS := -entropic=0

fuzz/%: build/fuzz/%.fuzzer
	@mkdir -p build/fuzz/corpus/$*
	@G_SLICE=always-malloc $< -max_total_time=$(FUZZ_SECONDS) -timeout=60 -close_fd_mask=3 $(FUZZ_OPTIONS) \
		-artifact_prefix=build/fuzz/$*- build/fuzz/corpus/$* $(wildcard tests/fuzz/seeds/$*) \
		>build/fuzz/$*.log 2>&1 || { tail -n 60 build/fuzz/$*.log; exit 1; }
	@echo "fuzz $*: $$(tail -n 1 build/fuzz/$*.log)"

.PHONY: fuzz

fuzz: $(addprefix fuzz/,$(FUZZ_NAMES)) ## Fuzz every parser, for FUZZ_SECONDS each
