# The client that tests/bench/bench_paths.py loads an SA with.

build/rig/path_load: build/release/tests/system/tools/path_load.o build/release/core.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -o $@ $^ $(LIBS)

bench: build/rig/path_load
