# `make lint FILES="a.c b.h"` checks just those.

FILES ?= $(call sources,include ib hw mai sm tests,*.[ch]) $(call sources,tests mk,*.py) \
	$(call sources,sm/page,*.js)
SCRIPT_FILES = $(filter %.js,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))
ANNOTATED_FILES = $(filter-out tests/system/%,$(PYTHON_FILES))

.PHONY: lint format

lint: $(addprefix tidy/,$(filter %.c,$(FILES))) ## Run clang-format, clang-tidy, flake8, mypy and ESLint, and check the layers
	@$(PYTHON) -B mk/layers.py $(filter %.c %.h,$(FILES))
	@clang-format --dry-run --Werror $(filter %.c %.h,$(FILES)) </dev/null
	@$(if $(PYTHON_FILES),$(PYTHON) -m flake8 --max-line-length 100 $(PYTHON_FILES))
	@$(if $(ANNOTATED_FILES),MYPYPATH=tests $(PYTHON) -m mypy --strict --cache-dir build/mypy --explicit-package-bases $(ANNOTATED_FILES))
# A Node.js that is not Debian's has to be told where Debian's modules are.
	@$(if $(SCRIPT_FILES),NODE_PATH=/usr/share/nodejs eslint --format unix $(SCRIPT_FILES))

tidy/%:
	@clang-tidy --quiet $* -- $(BASE_FLAGS) $(FILE_FLAGS) -fno-caret-diagnostics

format: ## Reformat the C code
	@clang-format -i $(filter %.c %.h,$(FILES))
