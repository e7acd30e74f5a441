/* A twin behaves as the fabric that it was read from, and gives nothing away. */
#include <infiniband/umad_sm.h>
#include <zlib.h>

#include "ib/attr_ib.h"
#include "ib/attr_opa.h"
#include "ib/mad.h"
#include "sm/core/json.h"
#include "tests/support/examination.h"
#include "tests/support/incident.h"

#define TENANTS                                                                                    \
	"subnet: {lmc: 1, virtual_ports: true, prefix: 0xfec0000000abcdef}\n"                      \
	"groups: {red: {descriptions: [\"node0000[0-3]*\"]}, blue: {descriptions: "                \
	"[\"node0000[4-7]*\"]}}\n"                                                                 \
	"partitions: {red: {pkey: 0x10, ipoib: true, full: [red]}, blue: {pkey: 0x20, full: "      \
	"[blue]}}"

/* Its manager has stopped, and so has no part in what follows. */
static struct testbed *site(enum dialect dialect, const char *topology, const char *policy)
{
	struct testbed *bed =
		testbed_new(topology, &(struct sim_options){ .dialect = dialect, .ipoib = true });

	sim_vport_add(bed->sim, generated_host(bed->fabric, 2), 0xfeedface01, false);
	sim_vport_add(bed->sim, generated_host(bed->fabric, 2), 0xfeedface02, true);
	testbed_write(bed, "keys.yaml", "m_key: 0x5ec2e7c0de\nsm_key: 0x5ec2e7beef");
	testbed_start(bed, &(struct testbed_options){ .policy = policy, .store = true });
	ck_assert(testbed_settle(bed));
	return bed;
}

static void assert_same_answers(const struct twin *a, const struct twin *b)
{
	ck_assert_uint_eq(a->settled, b->settled);
	for (unsigned i = 0; i < a->settled; i++) {
		const struct answer *x = twin_answer(a, i), *y = twin_answer(b, i);
		const struct twin_attribute *row = twin_attribute(a->fabric->dialect, x->attribute);

		ck_assert_msg(x->port == y->port && x->attribute == y->attribute &&
				      x->modifier == y->modifier && x->data && y->data &&
				      !memcmp(x->data, y->data, row->size),
			      "%s %#x of port %u differs", row->name, x->modifier, x->port);
	}
	for (port_id port = 0; port < a->fabric->port_count; port++)
		ck_assert_uint_eq(a->fabric->ports[port].peer, b->fabric->ports[port].peer);
}

START_TEST(the_twin_of_a_twin_is_the_same)
{
	static const char *const topologies[] = { "fattree2:4,rate=4xFDR10", "torus:3x3:1" };

	for_each_dialect(dialect) {
		for (size_t i = 0; i < G_N_ELEMENTS(topologies); i++) {
			struct testbed *original = site(dialect, topologies[i], TENANTS);

			testbed_kill(original->daemons->pdata[0]);
			sim_cut(original->sim, testbed_port(original, "node00003"));

			struct twin *first = twin_of(original, false);
			struct testbed *copy = testbed_on_twin(first, NULL);
			struct twin *second = twin_of(copy, false);

			assert_same_answers(first, second);
			testbed_free(copy);
			testbed_free(original);
			twin_free(first);
			twin_free(second);
		}
	}
}
END_TEST

START_TEST(maps_that_differ_by_input_are_all_kept)
{
	struct testbed *original = site(DIALECT_INFINIBAND, "fattree2:4", "version: 1");
	struct twin *first = twin_of(original, false);
	port_id out = port_id_of(first->fabric, 1, 1);
	uint8_t map[IB_SL2VL_SIZE] = { 0x33 };

	testbed_free(original);
	*(uint8_t *)twin_block(first, out, UMAD_SM_ATTR_SLVL_TABLE, 0x201) = 0x22;
	twin_add(first, (struct answer){ out, 0x401, UMAD_SM_ATTR_SLVL_TABLE, 0, map });
	twin_settle(first);

	struct testbed *copy = testbed_on_twin(first, NULL);
	struct twin *second = twin_of(copy, false);

	ck_assert_uint_eq(*twin_block(second, out, UMAD_SM_ATTR_SLVL_TABLE, 0x401), 0x33);
	ck_assert_uint_eq(*twin_block(second, out, UMAD_SM_ATTR_SLVL_TABLE, 0x301),
			  *twin_block(first, out, UMAD_SM_ATTR_SLVL_TABLE, 0x001));
	testbed_free(copy);
	twin_free(first);
	twin_free(second);
}
END_TEST

/* Refuses one of the maps that are sampled, and makes another differ. */
static void upset_maps(void *context G_GNUC_UNUSED, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	if (field_get(mad, MAD_ATTRIBUTE) != UMAD_SM_ATTR_SLVL_TABLE)
		return;
	if (field_get(mad, MAD_MODIFIER) == 0x201)
		field_put(mad, MAD_STATUS_CODE, SMP_STATUS_BAD_VALUE);
	if (field_get(mad, MAD_MODIFIER) == 0x302)
		mad[MAD_HEADER_SIZE + smp_format(DIALECT_INFINIBAND)->directed_data] ^= 1;
}

START_TEST(a_map_that_was_refused_is_asked_for_once)
{
	struct testbed *bed = testbed_new("fattree2:4", NULL);
	g_autofree char *path = g_build_filename(bed->directory, "twin", NULL);
	struct tamperer tamperer = { .change = upset_maps };
	json_auto_t *report =
		examine(bed, &(struct examination){ .tamperer = &tamperer, .out = path });
	struct twin *twin;
	struct error err;

	ck_assert_int_eq(json_integer_at(belief_in(report, "lane_tables"), "contradicted"),
			 json_integer_at(report, "switches"));
	ck_assert_msg(!twin_load(path, &twin, &err), "%s", err.text);
	twin_free(twin);
	testbed_free(bed);
}
END_TEST

static struct sim_stats take_over(struct testbed *bed, const char *policy)
{
	struct sim_stats stats;
	struct error err;

	sim_reset_stats(bed->sim);
	testbed_start(bed, &(struct testbed_options){ .policy = policy });
	ck_assert(testbed_settle(bed));
	ck_assert_msg(!testbed_check_fabric(bed, &err), "%s", err.text);
	sim_stats(bed->sim, &stats);
	ck_assert_msg(!stats.refused, "%s", stats.last_refusal);
	return stats;
}

START_TEST(a_takeover_writes_on_the_twin_what_it_writes_on_the_fabric)
{
	for_each_dialect(dialect) {
		struct testbed *original = site(dialect, "fattree2:4", TENANTS);

		testbed_kill(original->daemons->pdata[0]);

		struct twin *twin = twin_of(original, false);
		struct testbed *copy =
			testbed_on_twin(twin, &(struct sim_options){ .ipoib = true });
		struct sim_delivery within = sim_send_packet(
			copy->sim,
			&(struct sim_packet){
				.from = testbed_port(copy, "node00000"),
				.to = copy->fabric->ports[testbed_port(copy, "node00003")].lid,
				.pkey = 0x10 });

		ck_assert_msg(within.count == 1, "%s", within.dropped);
		g_free(within.receivers);

		struct sim_stats real = take_over(original, TENANTS);
		struct sim_stats rehearsed = take_over(copy, TENANTS);

		ck_assert_uint_eq(rehearsed.sets[UMAD_SM_ATTR_LINEAR_FT], 0);
		ck_assert_uint_gt(rehearsed.sets[UMAD_SM_ATTR_PORT_INFO], 0);
		for (unsigned id = 0; id < SIM_ATTRIBUTES; id++)
			ck_assert_msg(rehearsed.sets[id] == real.sets[id], "attribute %#x", id);
		testbed_free(copy);
		testbed_free(original);
		twin_free(twin);
	}
}
END_TEST

static char *text_of(struct testbed *bed, struct examination how)
{
	enum { ROOM = 1 << 20 };
	g_autofree char *path = g_build_filename(bed->directory, "twin", NULL);
	char *text = g_malloc0(ROOM);

	how.out = path;
	json_auto_t *report = examine(bed, &how);
	g_autofree char *words = json_dumps(report, 0);
	gzFile file = gzopen(path, "rb");

	ck_assert_str_eq(verdict_on(report, "sm_info"), "confirmed");
	ck_assert_int_gt(gzread(file, text, ROOM / 2), 0);
	gzclose(file);
	g_strlcat(text, words, ROOM);
	return text;
}

/* Gives each Omni-Path port and switch an IPv6 address, and shows the SM_Key to anybody. */
static void tell_more(void *context, uint8_t *mad, uint32_t *length G_GNUC_UNUSED)
{
	enum dialect dialect = *(enum dialect *)context;
	uint8_t *data = mad + MAD_BASEHDR_SIZE + smp_format(dialect)->directed_data;
	unsigned attribute = field_get(mad, FIELD(16, 0, 16));

	if (attribute == UMAD_SM_ATTR_SM_INFO)
		field_put(data, attr_layout(dialect)->sm.key, 0x5ec2e7beef);
	if (dialect == DIALECT_OMNIPATH && attribute == UMAD_SM_ATTR_PORT_INFO)
		field_put(data, FIELD(176, 0, 32), 0x20010db8);
	if (dialect == DIALECT_OMNIPATH && attribute == UMAD_SM_ATTR_SWITCH_INFO)
		field_put(data, FIELD(32, 0, 32), 0x20010db8);
}

START_TEST(no_key_is_saved_and_a_disguise_leaves_nothing_telling)
{
	for_each_dialect(dialect) {
		struct testbed *bed = site(dialect, "fattree2:4",
					   "keys: {file: keys.yaml, m_key_level: 1}\n" TENANTS);
		struct tamperer tamperer = { .change = tell_more, .context = &dialect };
		struct examination how = { .keys = "m_key: 0x5ec2e7c0de", .tamperer = &tamperer };

		sim_rename(bed->sim, 2, "zzzz");
		sim_silence(bed->sim, 3, true);

		g_autofree char *plain = text_of(bed, how);

		how.disguise = true;

		g_autofree char *disguised = text_of(bed, how);
		const char *telling[] = {
			"zzzz",	  "7a7a7a7a",
			"leaf",	  "6c656166",
			"abcdef", dialect == DIALECT_OMNIPATH ? "20010db8" : "feedface"
		};

		ck_assert(!strstr(plain, "5ec2e7") && !strstr(disguised, "5ec2e7"));
		for (size_t i = 0; i < G_N_ELEMENTS(telling); i++)
			ck_assert_msg(strstr(plain, telling[i]) && !strstr(disguised, telling[i]),
				      "%s", telling[i]);
		for (port_id id = 0; id < bed->fabric->port_count; id++) {
			g_autofree char *guid = g_strdup_printf(
				"%016" G_GINT64_MODIFIER "x",
				bed->fabric->ports[id].guid ?: node_of(bed->fabric, id)->guid);

			ck_assert_msg(!strstr(disguised, guid), "%s", guid);
		}
		testbed_free(bed);
	}
}
END_TEST

START_TEST(a_disguised_twin_is_as_sound_and_is_taken_over_as_quietly)
{
	for_each_dialect(dialect) {
		struct testbed *original = site(dialect, "fattree2:4", "version: 1");
		struct twin *twin = twin_of(original, true);
		struct testbed *copy = testbed_on_twin(twin, NULL);
		json_auto_t *report = examine(copy, NULL);

		testbed_free(original);
		ck_assert(json_is_true(json_object_get(report, "ok")));
		ck_assert_uint_eq(take_over(copy, "version: 1").sets[UMAD_SM_ATTR_LINEAR_FT], 0);
		testbed_free(copy);
		twin_free(twin);
	}
}
END_TEST

SUITE("twin", the_twin_of_a_twin_is_the_same, maps_that_differ_by_input_are_all_kept,
      a_map_that_was_refused_is_asked_for_once,
      a_takeover_writes_on_the_twin_what_it_writes_on_the_fabric,
      no_key_is_saved_and_a_disguise_leaves_nothing_telling,
      a_disguised_twin_is_as_sound_and_is_taken_over_as_quietly)
