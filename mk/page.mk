# The assembler embeds these, so neither the compiler nor a cache such as ccache knows of them.
PAGE_FILES := sm/page/page.html sm/page/page.css $(call sources,sm/page,*.js)
PAGE_OBJECTS := $(foreach variant,release asan tsan fuzz,build/$(variant)/sm/page/page.o)

$(PAGE_OBJECTS): $(PAGE_FILES)
$(PAGE_OBJECTS): FILE_FLAGS = -DPAGE_CHECKSUM=$(firstword $(shell cat $(PAGE_FILES) | cksum))
