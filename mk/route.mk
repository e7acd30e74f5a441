# The routers' loops over rows of bytes are vectorised only at this level.
build/release/sm/route/%.o: FILE_FLAGS += -O3
