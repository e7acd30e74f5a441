# What tests/system/rig.py needs beside the program.

RIG_TOOLS := build/rig/madcount.so build/rig/write_topology

build/rig/madcount.so: tests/system/tools/madcount.c
	@mkdir -p $(@D)
	@$(CC) $(BASE_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $<

build/rig/write_topology: build/release/tests/system/tools/write_topology.o build/release/core.a
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -o $@ $^ $(LIBS)

system bench: $(RIG_TOOLS)
