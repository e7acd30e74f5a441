# Each tests/bench/bench_NAME.c or .py prints its own figures. They want an idle machine.

BENCH_PROGRAMS := $(patsubst tests/bench/bench_%.c,build/bench/%,$(call sources,tests/bench,bench_*.c))
BENCH_SCRIPTS := $(call sources,tests/bench,bench_*.py)

build/release/support.a: $(call objects,release,$(call sources,tests/support))
	@rm -f $@ && $(AR) rcsT $@ $^

build/bench/%: build/release/tests/bench/bench_%.o build/release/support.a build/release/core.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -o $@ $^ $(LIBS) $(shell pkg-config --libs check)

.PHONY: bench soak

bench: all $(call only,$(BENCH_PROGRAMS)) ## Measure speed and memory, beside OpenSM and opa-fm
	@for program in $(call only,$(BENCH_PROGRAMS)); do echo "== $$program"; $$program || exit; done
	@for script in $(call only,$(BENCH_SCRIPTS)); do \
		echo "== $$script"; PYTHONPATH=tests $(PYTHON) -B $$script || exit; done

SOAK_FAULTS ?= 10000

build/soak: build/release/tests/soak/soak.o build/release/support.a build/release/core.a
	@$(CC) $(CFLAGS) -o $@ $^ $(LIBS) $(shell pkg-config --libs check)

soak: build/soak ## Run random faults on random fabrics, SOAK_FAULTS in all
	G_SLICE=always-malloc build/soak $(SOAK_FAULTS)
