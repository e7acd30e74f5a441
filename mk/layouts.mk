# libopamgt-dev's headers include each other by paths that start below its own folder.
%/tests/ib/test_attr_opa.o tidy/tests/ib/test_attr_opa.c: FILE_FLAGS = -isystem /usr/include/opamgt -DIB_STACK_OPENIB
