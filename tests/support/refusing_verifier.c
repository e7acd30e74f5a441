#include "tests/support/refusing_verifier.h"

#include <stdatomic.h>

#include "ib/verify/verify.h"

/* The linker's --wrap passes no context. Check runs each test in a process of its own. */
static atomic_uint wanted, asked;
static atomic_bool refuses_groups;

typeof(verifier_check) real_check __asm__("__real_verifier_check");
typeof(verifier_check) refusing_check __asm__("__wrap_verifier_check");

bool refusing_check(struct verifier *verifier, const struct fabric *fabric,
		    const struct routes *routes, enum verify_scope scope, struct verdict *verdict)
{
	bool sound = real_check(verifier, fabric, routes, scope, verdict);

	if (asked++ >= wanted && !(refuses_groups && routes->groups))
		return sound;
	*verdict = (struct verdict){ .lost_count = 1, .lost_lids = 1, .lost = { { .lid = 1 } } };
	return false;
}

void verifier_refuse(unsigned count)
{
	wanted = count;
	asked = 0;
}

unsigned verifier_refusals(void)
{
	return asked < wanted ? asked : wanted;
}

void verifier_refuse_groups(bool refuse)
{
	refuses_groups = refuse;
}
