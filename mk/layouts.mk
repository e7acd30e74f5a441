# These tests read our layouts through the structures of libopamgt-dev, whose headers include each
# other by paths that start below its own folder.
LAYOUT_TESTS := tests/ib/test_attr_opa tests/sm/sa/test_layouts tests/sm/pm/test_pa
$(addprefix %/,$(LAYOUT_TESTS:=.o)) $(LAYOUT_TESTS:%=tidy/%.c): FILE_FLAGS = -isystem /usr/include/opamgt -DIB_STACK_OPENIB
