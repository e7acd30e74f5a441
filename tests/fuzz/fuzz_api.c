/*
 * A request as lines: its method, its target, its Authorization header, and then its body. Whatever
 * becomes an order is carried out, on tenants of its own.
 */
#include "sm/api/logins.h"
#include "sm/api/routes.h"
#include "sm/policy/tenants/order.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool has_room(void *context G_GNUC_UNUSED, uint64_t guid, uint16_t pkey G_GNUC_UNUSED)
{
	return guid % 16;
}

/* The second time changes nothing. */
static void carry_out_twice(const json_t *arguments, const struct policy *policy)
{
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);
	struct tenants *tenants = tenants_new();
	struct tenant_scope scope = { tenants, policy, host_index_new(fabric), ledger_new(),
				      .has_room = has_room };

	for (unsigned round = 0; round < 2; round++) {
		struct tenant_outcome outcome;
		struct tenant_order order;
		uint64_t before = ledger_sequence(scope.ledger);

		if (tenant_order_read(arguments, &order, NULL) == 0) {
			bool failed = tenant_order_apply(&order, &scope, &outcome, NULL);

			g_assert(failed ? ledger_sequence(scope.ledger) == before :
					  !round || !tenant_outcome_is_news(&outcome));
			tenant_outcome_clear(&outcome);
		}
		tenant_order_clear(&order);
		tenants_follow(tenants, scope.ledger, NULL);
	}
	ledger_free(scope.ledger);
	host_index_free(scope.hosts);
	tenants_free(tenants);
	shared_release(fabric);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct policy *policy;
	static struct logins *logins;
	g_autofree char *text = g_strndup((const char *)data, size);
	g_auto(GStrv) lines = g_strsplit(text, "\n", 4);
	struct api_call call;
	struct error err;

	policy = policy ?: policy_default();
	logins = logins ?: logins_new();
	if (g_strv_length(lines) < 4)
		return 0;
	size_t head = strlen(text) - strlen(lines[3]);
	struct login login = { policy, lines[2], .address = "::1" };

	g_assert(logins_check(logins, &login, false) != LOGIN_GOOD);
	if (api_parse(lines[0], lines[1], (const char *)data + head, size - head, &call, &err) ==
		    0 &&
	    call.route->action)
		carry_out_twice(call.arguments, policy);
	json_decref(call.arguments);
	return 0;
}
