# Lines reached by the unit and system tests together. build/coverage/html has the details.

COVERAGE_FLOOR := 85
COVERAGE_FOLDERS := mai ib sm
COVERAGE_FLAGS := -O0 -g --coverage -fprofile-update=atomic
GCOVR := gcovr --root . --gcov-ignore-parse-errors

$(eval $(call unit_variant,coverage,$(COVERAGE_FLAGS)))

.PHONY: coverage

coverage: build/coverage/maism ## Measure line coverage, and fail if a folder is under 85%
	@find build/coverage -name '*.gcda' -delete
	@$(MAKE) $(UNIT_SOURCES:%.c=run/coverage/%)
	@MAISM=$(CURDIR)/$< $(MAKE) system
	@mkdir -p build/coverage/html
	@$(GCOVR) -j $(JOBS) --exclude 'tests/' --json build/coverage/lines.json \
		--html-details build/coverage/html/index.html $(addprefix build/coverage/,hw $(COVERAGE_FOLDERS))
	@for folder in $(COVERAGE_FOLDERS); do \
		report=$$($(GCOVR) --add-tracefile build/coverage/lines.json --filter $$folder/ --print-summary \
			--output build/coverage/$$folder.txt --fail-under-line $(COVERAGE_FLOOR)) || failed=1; \
		echo "$$folder/ $$report" | head -n 1; \
	done; exit $${failed:-0}
