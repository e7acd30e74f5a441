# The library that `maism sim exec` puts in front of a program. It needs libc alone.

PRELOAD_OBJECTS := $(call objects,pic,$(PRELOAD_SOURCES) hw/sim/server/link.c)

# libc declares that no path is NULL, but some programs pass one, and the check must stay.
$(PRELOAD_OBJECTS): FILE_FLAGS := -fvisibility=hidden -fno-delete-null-pointer-checks

build/lib/libmaism-sim.so: $(PRELOAD_OBJECTS)
	@mkdir -p $(@D)
	@echo "  LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs -o $@ $^ -pthread -ldl

all: build/lib/libmaism-sim.so
