/* A maism that cannot see our mark stands in for opa-fm. The system tests have the real one. */
#include <infiniband/umad_sm.h>

#include "ib/attr_opa.h"
#include "ib/mad.h"
#include "ib/smp.h"
#include "sm/ha/sm_info.h"
#include "tests/support/managers.h"

/* It sees the state that is shown to it, and acts on none but Master, as opa-fm does. */
struct stock {
	struct tamperer tamperer, unmarker;
	bool is_deaf;
	unsigned claims; /* answers that said Master */
};

static uint8_t *sm_info_in(uint8_t *mad)
{
	uint8_t class = field_get(mad, MAD_CLASS);
	bool is_smp =
		class == UMAD_CLASS_SUBN_DIRECTED_ROUTE || class == UMAD_CLASS_SUBN_LID_ROUTED;

	return is_smp && field_get(mad, MAD_ATTRIBUTE) == UMAD_SM_ATTR_SM_INFO ?
		       mad + MAD_HEADER_SIZE + smp_data_offset(DIALECT_OMNIPATH, class) :
		       NULL;
}

static void hear(void *context, uint8_t *mad, uint32_t *length)
{
	struct stock *stock = context;
	uint8_t *info = sm_info_in(mad);

	stock->unmarker.change(NULL, mad, length);
	if (!info || field_get(mad, MAD_METHOD) != UMAD_METHOD_GET_RESP)
		return;
	stock->claims += field_get(info, OPA_SM_STATE) == SM_MASTER;
	if (stock->is_deaf || field_get(info, OPA_SM_STATE) != SM_MASTER)
		field_put(info, OPA_SM_STATE, SM_NOT_ACTIVE);
}

static struct testbed_daemon *start_stock(struct testbed *bed, struct stock *stock)
{
	stock->tamperer = (struct tamperer){ .change = hear, .context = stock };
	managers_unmarker(&stock->unmarker);

	struct testbed_daemon *daemon = testbed_start(
		bed, &(struct testbed_options){ .priority = 5, .tamperer = &stock->tamperer });

	ck_assert_sound(bed);
	return daemon;
}

static struct testbed_daemon *start_ours(struct testbed *bed, node_id host, unsigned priority,
					 struct tamperer *tamperer)
{
	return testbed_start(bed, &(struct testbed_options){ .host = host,
							     .priority = priority,
							     .tamperer = tamperer });
}

START_TEST(only_a_better_standby_asks_for_the_fabric_and_gets_it)
{
	struct testbed *bed = managers_bed(DIALECT_OMNIPATH);
	struct stock stock = { 0 };
	struct tamperer unmarkers[2];
	struct testbed_daemon *theirs = start_stock(bed, &stock);
	g_autoptr(GBytes) before = managers_lids(bed);

	start_ours(bed, MIDDLE_HOST, 2, managers_unmarker(&unmarkers[0]));
	testbed_run_for(bed, SECONDS(8));
	ck_assert_uint_eq(stock.claims, 0);

	struct testbed_daemon *ours =
		start_ours(bed, LAST_HOST, 9, managers_unmarker(&unmarkers[1]));

	ck_assert(testbed_run_until(bed, ours->subnet->role == SM_MASTER, SECONDS(10)));
	ck_assert_role(theirs, SM_STANDBY);
	ck_assert_sound(bed);

	g_autoptr(GBytes) after = managers_lids(bed);

	ck_assert(g_bytes_equal(before, after));
	testbed_free(bed);
}
END_TEST

START_TEST(a_claim_writes_nothing_and_is_withdrawn_if_it_brings_nothing)
{
	struct testbed *bed = managers_bed(DIALECT_OMNIPATH);
	struct stock stock = { .is_deaf = true };
	struct tamperer unmarker;

	start_stock(bed, &stock);
	sim_reset_stats(bed->sim);

	struct testbed_daemon *ours = start_ours(bed, LAST_HOST, 9, managers_unmarker(&unmarker));

	ck_assert(testbed_run_until(bed, testbed_has_problem(ours, "handover_withheld"),
				    SECONDS(40)));
	ck_assert_role(ours, SM_STANDBY);
	ck_assert_uint_gt(stock.claims, 0);
	ck_assert_uint_eq(managers_count_sets(bed, 0), 0);
	testbed_run_for(bed, SECONDS(1));
	stock = (struct stock){ stock.tamperer, stock.unmarker, .is_deaf = false };
	testbed_run_for(bed, SECONDS(280));
	ck_assert_uint_eq(stock.claims, 0);
	ck_assert(testbed_run_until(bed, ours->subnet->role == SM_MASTER, SECONDS(30)));
	ck_assert_sound(bed);
	ck_assert(!testbed_has_problem(ours, "handover_withheld"));
	testbed_free(bed);
}
END_TEST

static void fall_silent(void *context, uint8_t *mad, uint32_t *length)
{
	struct stock *stock = context;

	stock->unmarker.change(NULL, mad, length);
	if (stock->is_deaf && sm_info_in(mad))
		field_put(sm_info_in(mad), OPA_SM_GUID, 0);
}

/* opa-fm answers late while it sweeps, and each claim makes it sweep. */
START_TEST(a_master_that_stalls_is_asked_no_longer_and_no_sooner)
{
	struct testbed *bed = managers_bed(DIALECT_OMNIPATH);
	struct stock stock = { .is_deaf = true },
		     view = { .tamperer = { .change = fall_silent, .context = &view } };

	start_stock(bed, &stock);
	managers_unmarker(&view.unmarker);

	struct testbed_daemon *ours = start_ours(bed, LAST_HOST, 9, &view.tamperer);

	for (unsigned stall = 0; stall < 5; stall++) {
		testbed_run_for(bed, SECONDS(7));
		view.is_deaf = true;
		testbed_run_for(bed, SECONDS(1));
		view.is_deaf = false;
	}
	ck_assert(testbed_has_problem(ours, "handover_withheld"));
	stock.claims = 0;
	testbed_run_for(bed, SECONDS(5));
	ck_assert_uint_eq(stock.claims, 0);
	ck_assert_role(ours, SM_STANDBY);
	testbed_free(bed);
}
END_TEST

static void garble_handover(void *unmarker, uint8_t *mad, uint32_t *length)
{
	((struct tamperer *)unmarker)->change(NULL, mad, length);
	if (sm_info_in(mad) && field_get(mad, MAD_MODIFIER) == SM_HANDOVER)
		field_put(sm_info_in(mad), OPA_SM_KEY, 7);
}

START_TEST(a_refused_handover_ends_the_claim_at_once)
{
	struct testbed *bed = managers_bed(DIALECT_OMNIPATH);
	struct stock stock = { 0 };
	struct tamperer unmarker,
		garbler = { .change = garble_handover, .context = managers_unmarker(&unmarker) };

	start_stock(bed, &stock);

	struct testbed_daemon *ours = start_ours(bed, LAST_HOST, 9, &garbler);

	ck_assert(testbed_run_until(bed, testbed_has_problem(ours, "handover_withheld"),
				    SECONDS(10)));
	testbed_free(bed);
}
END_TEST

SUITE("beside opa-fm", only_a_better_standby_asks_for_the_fabric_and_gets_it,
      a_claim_writes_nothing_and_is_withdrawn_if_it_brings_nothing,
      a_master_that_stalls_is_asked_no_longer_and_no_sooner,
      a_refused_handover_ends_the_claim_at_once)
