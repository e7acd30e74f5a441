# libmai: MAI with the umad back end alone. Both forms export only what include/mai.h declares.

MAI_SOURCES := $(call sources,mai hw/umad) hw/hw.c ib/base/error.c
MAI_LIBS := -pthread -libumad
OBJCOPY ?= objcopy

$(eval $(call variant,pic,$$(CC),$$(CFLAGS) -fPIC))

build/pic/libmai.o: $(call objects,pic,$(MAI_SOURCES))
	@$(CC) -r -nostdlib -o $@ $^
	@$(OBJCOPY) --wildcard -G '!mai_instance' -G 'mai_*' -G 'stl_mai_*' $@

build/lib/libmai.a: build/pic/libmai.o
	@mkdir -p $(@D)
	@rm -f $@ && $(AR) rcs $@ $<

build/lib/libmai.so.1: build/pic/libmai.o mai/libmai.map
	@mkdir -p $(@D)
	@echo "  LD $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F),-z,defs,--version-script=mai/libmai.map \
		-o $@ $< $(MAI_LIBS)

build/lib/libmai.so: build/lib/libmai.so.1
	@ln -sf $(<F) $@

build/examples/%: build/release/docs/examples/%.o build/lib/libmai.so
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< -Lbuild/lib -lmai '-Wl,-rpath,$$ORIGIN/../lib'

all: build/lib/libmai.a build/lib/libmai.so build/examples/nodeinfo
