/* Tenants in the ledgers of two managers that part and meet again. */
#include "sm/core/journal.h"
#include "sm/ha/batch.h"
#include "sm/policy/tenants/order.h"
#include "sm/policy/tenants/records.h"
#include "sm/store/store.h"
#include "tests/support/suite.h"
#include "tests/support/testbed.h"

static bool has_room(void *context G_GNUC_UNUSED, uint64_t guid G_GNUC_UNUSED,
		     uint16_t pkey G_GNUC_UNUSED)
{
	return true;
}

static void give(struct ledger *ledger, const char *action, const char *name, const char *members)
{
	json_auto_t *arguments =
		json_pack("{ss ss si sb s[s*]}", "action", action, "partition", name, "pkey", 0x10,
			  "transient", true, "members", members);
	struct fabric *fabric = fabric_new(DIALECT_INFINIBAND);
	struct tenants *tenants = tenants_new();
	struct tenant_scope scope = { tenants, policy_default(), host_index_new(fabric), ledger,
				      .has_room = has_room };
	struct tenant_outcome outcome;
	struct tenant_order order;
	struct error err;

	tenants_follow(tenants, ledger, NULL);
	ck_assert_msg(!tenant_order_read(arguments, &order, &err) &&
			      !tenant_order_apply(&order, &scope, &outcome, &err),
		      "%s", err.text);
	tenant_outcome_clear(&outcome);
	tenant_order_clear(&order);
	host_index_free(scope.hosts);
	tenants_free(tenants);
	shared_release(scope.policy);
	shared_release(fabric);
}

static void copy(struct ledger *from, struct ledger *to, bool with_tenants)
{
	g_autoptr(GBytes) batch =
		batch_make(from, LANE_ORDERS, 0, GPOINTER_TO_SIZE(to), with_tenants);

	ck_assert(batch_apply(to, LANE_ORDERS, g_bytes_get_data(batch, NULL),
			      g_bytes_get_size(batch), GPOINTER_TO_SIZE(from), true,
			      &(uint64_t){ 0 }));
}

static void assert_members(struct ledger *ledger, const char *expected)
{
	struct tenants *tenants = tenants_new();
	g_autoptr(GString) text = g_string_new(NULL);

	tenants_follow(tenants, ledger, NULL);
	if (tenants_find(tenants, 0x10)) {
		const struct tenant *tenant = tenants_find(tenants, 0x10);
		g_autoptr(GPtrArray) members = tenant_list_members(tenant);

		g_string_append_printf(text, "%s:", tenant->settings.name);
		for (unsigned i = 0; i < members->len; i++)
			g_string_append_printf(text, " %s",
					       ((struct tenant_member *)members->pdata[i])->name);
	}
	ck_assert_str_eq(text->str, expected);
	tenants_free(tenants);
}

static void meet(struct ledger *a, struct ledger *b, const char *expected)
{
	copy(a, b, true);
	copy(b, a, true);
	assert_members(a, expected);
	assert_members(b, expected);
}

START_TEST(changes_made_apart_are_merged_and_a_removal_holds)
{
	struct ledger *a = ledger_new(), *b = ledger_new();

	give(a, "add", "0x10", "both");
	give(b, "add", "0x10", "both,second");
	meet(a, b, "api_pkey_0x10: both second");
	/* The first died before it could pass this on, and the caller has cleaned up since. */
	give(a, "add", "0x10", "lost");
	give(b, "remove", "0x10", "lost");
	meet(a, b, "api_pkey_0x10: both second");
	give(a, "remove", "0x10", "both,second");
	give(b, "add", "0x10", "new");
	meet(a, b, "api_pkey_0x10: new");
	give(a, "delete", "0x10", NULL);
	meet(a, b, "");
	give(a, "create", "red", "one");
	g_usleep(10);
	give(b, "create", "blue", "other");
	meet(a, b, "blue: other");
	ledger_free(a);
	ledger_free(b);
}
END_TEST

START_TEST(an_older_manager_gets_the_other_orders)
{
	struct ledger *a = ledger_new(), *b = ledger_new();

	give(a, "add", "0x10", "host");
	ledger_put(a, LEDGER_DRAIN, "a", 1, "b", 1);
	copy(a, b, false);
	ck_assert(ledger_has(b, LEDGER_DRAIN) && ledger_count(b) == 1);
	ledger_free(a);
	ledger_free(b);
}
END_TEST

static void churn(struct ledger *ledger, unsigned rounds)
{
	for (unsigned round = 0; round < rounds; round++) {
		ledger_begin(ledger);
		for (unsigned i = 0; i < 1000; i++)
			record_withdraw_member(ledger, 0x20 + round,
					       member_name_of_guid(1 + i).text);
		ledger_end(ledger);
	}
}

static void count_record(void *count, const struct ledger_record *record G_GNUC_UNUSED)
{
	++*(unsigned *)count;
}

static uint64_t no_time(void *context G_GNUC_UNUSED)
{
	return 0;
}

START_TEST(a_removal_holds_long_after_it_is_forgotten)
{
	g_autofree char *directory = g_dir_make_tmp(NULL, NULL);
	struct journal *journal = journal_new(&(struct journal_hooks){ .now = no_time });
	struct ledger *master = ledger_new(), *away = ledger_new(), *fresh = ledger_new();
	struct store *store = store_open(directory, master, journal, NULL);
	struct tenants *lagging = tenants_new();
	unsigned count = 0;

	give(master, "add", "0x10", "stays,goes");
	meet(master, away, "api_pkey_0x10: goes stays");
	tenants_follow(lagging, master, NULL);
	give(master, "remove", "0x10", "goes");
	store_step(store, 1);
	churn(master, 132);
	store_step(store, 2);
	store_close(store);
	tenants_follow(lagging, master, NULL);
	ck_assert_uint_eq(tenants_size(lagging).members, 1);

	struct ledger *restarted = ledger_new();

	store_close(store_open(directory, restarted, journal, NULL));
	ledger_extract(restarted, LANE_ORDERS, &(uint64_t){ 0 }, count_record, &count);
	ck_assert_uint_lt(count, 70000);
	copy(restarted, fresh, true);
	copy(away, fresh, true);
	assert_members(fresh, "api_pkey_0x10: stays");
	meet(away, master, "api_pkey_0x10: stays");
	tenants_free(lagging);
	ledger_free(master);
	ledger_free(away);
	ledger_free(fresh);
	ledger_free(restarted);
	journal_free(journal);
	remove_tree(directory);
}
END_TEST

SUITE("tenant records", changes_made_apart_are_merged_and_a_removal_holds,
      an_older_manager_gets_the_other_orders, a_removal_holds_long_after_it_is_forgotten)
