/* Whatever is accepted must print and read back the same, and resolve against a fabric. */
#include <stdlib.h>

#include "sm/policy/change.h"
#include "sm/policy/file/dump.h"
#include "sm/policy/file/load.h"
#include "sm/policy/review.h"
#include "sm/policy/shared.h"
#include "tests/support/policies.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void use(const struct policy *policy, enum dialect dialect, struct faults *faults)
{
	struct fabric *fabric = generated_fabric("fattree2:4", dialect);
	struct policy *running = policy_default();
	struct grants *grants = grants_make(policy, fabric, generated_host(fabric, 0));
	json_auto_t *comparison = policy_compare(running, policy, fabric, NO_PORT);
	struct vl_tables tables;

	g_free(policy_comparison_text(comparison));
	json_decref(review_fabric(policy, fabric, faults));
	review_policy(policy, faults);
	grants_path(grants, &(struct path_query){ 1, 3, .pkey = 2 });
	for (unsigned vls = 1; vls < 16; vls *= 2)
		grants_vl_tables(grants,
				 &(struct vl_query){ ROLE_HOST, vls,
						     vls > 1 && policy->routing.lanes > 1, 8, 8 },
				 &tables);
	shared_release(grants);
	shared_release(running);
	shared_release(fabric);
}

/* Its shared part must give another manager the same policy. */
static void share(struct policy *policy)
{
	policy->manager.node_name_map = NULL;
	g_autoptr(GBytes) shared = policy_share(policy, NULL);
	struct policy *copy = policy_compose(shared, policy, NULL);

	if (!copy || policy_digest(copy) != policy_digest(policy))
		abort();
	shared_release(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_utf8_make_valid(size ? (const char *)data : "", size);
	FAULTS(faults);
	struct policy *policy = policy_read_text(text, "policy.yaml", "", &faults);

	shared_release(policy_read_text("version: 1", "policy.yaml", text, &faults));
	if (!policy)
		return 0;
	use(policy, size % DIALECT_COUNT, &faults);

	json_auto_t *json = policy_to_json(policy);
	g_autofree char *yaml = yaml_from_json(json);
	struct policy *again = policy_read_text(yaml, "policy.yaml", "", &faults);

	if (!again || policy_digest(again) != policy_digest(policy))
		abort();
	share(policy);
	shared_release(again);
	shared_release(policy);
	return 0;
}
