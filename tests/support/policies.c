#include <check.h>

#include "ib/topology/topology.h"
#include "sm/policy/file/load.h"
#include "tests/support/policies.h"

struct policy *policy_with_keys(const char *yaml, const char *keys)
{
	FAULTS(faults);
	struct policy *policy = policy_read_text(yaml, "policy.yaml", keys, &faults);
	struct error err;

	if (faults_summarize(&faults, &err))
		ck_abort_msg("%s", err.text);
	return policy;
}

struct policy *policy_from(const char *yaml)
{
	return policy_with_keys(yaml, "");
}

struct fabric *generated_fabric(const char *generator, enum dialect dialect)
{
	struct fabric *fabric = NULL;
	struct error err;

	if (topology_load(generator, dialect, &fabric, &err))
		ck_abort_msg("%s", err.text);
	return fabric;
}
