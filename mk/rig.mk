# What tests/system/rig.py needs beside the program.

build/rig/madcount.so: tests/system/tools/madcount.c
	@mkdir -p $(@D)
	@$(CC) $(BASE_FLAGS) $(CFLAGS) -shared -fPIC -o $@ $<

system bench: build/rig/madcount.so
