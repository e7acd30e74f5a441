#include "sm/policy/shared.h"
#include "tests/support/policies.h"
#include "tests/support/suite.h"

#define TENANT "partitions: {red: {pkey: 0x10, full: [all]}}\n"
#define SECRETS                                                                                    \
	"m_key: 0x1111\nprevious_m_keys: [0x2222]\nreplication_secret: correct-horse-battery\n"

static GBytes *share(const char *yaml, const char *keys)
{
	struct policy *policy = policy_with_keys(yaml, keys);
	GBytes *shared = policy_share(policy, NULL);

	shared_release(policy);
	return shared;
}

START_TEST(layout_defaults_secrets_and_local_settings_are_not_shared)
{
	g_autoptr(GBytes) plain = share(TENANT, "");
	g_autoptr(GBytes) busy =
		share("# ours\nmanager: {device: mlx5_3, priority: 7}\nsweep: {interval: 10000ms}\n"
		      "keys: {file: secret.yaml}\nmetrics: {listen: \"127.0.0.1:9315\"}\n"
		      "partitions:\n  red:\n    ipoib: false\n    full: all\n    pkey: 16\n",
		      SECRETS);
	g_autoptr(GBytes) stated = share(TENANT "subnet: {lmc: 0}\n", "");

	ck_assert(g_bytes_equal(plain, busy));
	ck_assert(!g_bytes_equal(plain, stated));
}
END_TEST

START_TEST(a_copy_cannot_set_what_is_local)
{
	static const char text[] = TENANT "manager: {priority: 15, node_name_map: /no/such/file}\n"
					  "keys: {file: /no/such/file}\0";
	g_autoptr(GBytes) shared = g_bytes_new_static(text, sizeof(text));
	struct policy *local = policy_with_keys("manager: {priority: 3, device: hfi1_0}", SECRETS);
	struct policy *policy = policy_compose(shared, local, NULL);

	shared_release(local);
	ck_assert(policy && policy->partitions.count == 1 && policy->manager.priority == 3);
	ck_assert(!policy->keys.file && !policy->manager.node_name_map);
	ck_assert_str_eq(policy->manager.device, "hfi1_0");
	ck_assert_str_eq(policy->secrets.replication_secret, "correct-horse-battery");
	ck_assert(policy->secrets.m_key_given && policy->secrets.previous_m_keys.at[0] == 0x2222);
	shared_release(policy);
}
END_TEST

START_TEST(bytes_that_are_cut_short_are_refused)
{
	g_autoptr(GBytes) whole = share(TENANT, "");
	struct policy *local = policy_default();

	for (size_t size = 0; size < g_bytes_get_size(whole); size++) {
		g_autoptr(GBytes) part = g_bytes_new(g_bytes_get_data(whole, NULL), size);

		ck_assert_ptr_null(policy_compose(part, local, NULL));
	}
	shared_release(local);
}
END_TEST

SUITE("shared", layout_defaults_secrets_and_local_settings_are_not_shared,
      a_copy_cannot_set_what_is_local, bytes_that_are_cut_short_are_refused)
