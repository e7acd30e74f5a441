# The PA's test reads its replies through the structures of Omni-Path's own library.
%/tests/sm/pm/test_pa.o tidy/tests/sm/pm/test_pa.c: FILE_FLAGS = -isystem /usr/include/opamgt -DIB_STACK_OPENIB
