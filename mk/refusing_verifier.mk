# In each test_refused_plans.c, the routers reach the verifier through tests/support/refusing_verifier.c.
%/test_refused_plans.test: LIBS += -Wl,--wrap=verifier_check
