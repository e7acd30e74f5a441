/* Virtual ports that another manager has brought up, as the doctor and a twin see them. */
#include "ib/attr_vport.h"
#include "sm/core/json.h"
#include "tests/support/examination.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

#define RED UINT64_C(0x0002c9aa00000001)
#define BLUE UINT64_C(0x0002c9aa00000002)

enum { BLUE_INDEX = 3, BLUE_LID = 60, BLUE_KEY = 0x8033 };

static struct probe *probe;
static struct testbed *bed;
static port_id host;

static void change(uint16_t attribute, unsigned index, uint32_t field, uint64_t value)
{
	ck_assert_int_eq(probe_get(probe, host, attribute, index << VPORT_INDEX_SHIFT), 0);
	if (attribute == ATTR_VPORT_INFO)
		field_put(probe->data, VPORT_STATE, 0);
	field_put(probe->data, field, value);
	ck_assert_int_eq(
		probe_set(probe, host, attribute, index << VPORT_INDEX_SHIFT, IB_SMP_DATA_SIZE), 0);
}

/* Red shares the host's LID, blue has its own, and the index between them is free. */
static void start(void)
{
	probe = probe_new("fattree2:4", (struct sim_options){ 0 });
	host = probe_host(probe, 3);
	probe_bring_up(probe);
	sim_vport_add(probe->sim, host, RED, false);

	port_id gone = sim_vport_add(probe->sim, host, 7, false);
	const struct port *leaf = &probe->fabric->ports[probe->fabric->ports[host].peer];

	sim_vport_add(probe->sim, host, BLUE, true);
	sim_vport_remove(probe->sim, gone);
	change(ATTR_VIRTUALIZATION_INFO, 0, VIRTUALIZATION_ENABLE, 1);
	change(ATTR_VPORT_INFO, BLUE_INDEX, VPORT_LID, BLUE_LID);
	change(ATTR_VPORT_PKEY_TABLE, BLUE_INDEX, FIELD(2, 0, 16), BLUE_KEY);
	ck_assert(!probe_route(probe, port_id_of(probe->fabric, leaf->node, 0), BLUE_LID,
			       leaf->number));
	for (unsigned index = 0; index <= BLUE_INDEX; index++)
		for (unsigned state = PORT_ARMED;
		     index != endpoint_index(gone) && state <= PORT_ACTIVE; state++)
			change(ATTR_VPORT_INFO, index, VPORT_STATE, state);
	bed = testbed_on(shared_hold(probe->fabric), NULL);
	sim_free(bed->sim);
	bed->sim = probe->sim;
}

static void finish(void)
{
	bed->sim = NULL;
	testbed_free(bed);
	probe_free(probe);
}

static void assert_verdict(const char *name, const char *verdict)
{
	json_auto_t *report = examine(bed, NULL);

	ck_assert_msg(!strcmp(verdict_on(report, name), verdict), "%s is %s: %s", name,
		      verdict_on(report, name), json_text_at(belief_in(report, name), "example"));
}

static void lengthen_pkeys(void *context G_GNUC_UNUSED, uint8_t *mad,
			   uint32_t *length G_GNUC_UNUSED)
{
	if (field_get(mad, FIELD(16, 0, 16)) == ATTR_VNODE_INFO)
		field_put(mad + IB_SMP_DATA_SIZE, VNODE_PARTITION_CAP, 160);
}

START_TEST(our_modifiers_are_held_against_them)
{
	struct tamperer tamperer = { .change = lengthen_pkeys };

	start();

	json_auto_t *report = examine(bed, NULL);
	json_auto_t *longer = examine(bed, &(struct examination){ .tamperer = &tamperer });

	ck_assert_str_eq(verdict_on(report, "vport_modifiers"), "confirmed");
	ck_assert_str_eq(verdict_on(report, "vport_lids"), "confirmed");
	ck_assert_str_eq(verdict_on(report, "vport_pkeys"), "confirmed");
	ck_assert_contains(json_text_at(belief_in(report, "vport_support"), "note"),
			   "virtual ports: 2, Active: 2, with a LID of their own: 1");
	ck_assert_str_eq(verdict_on(longer, "vport_pkeys"), "contradicted");
	change(ATTR_VPORT_INFO, BLUE_INDEX, VPORT_LID, BLUE_LID + 1);
	assert_verdict("vport_lids", "contradicted");
	sim_set_quirk(bed->sim, QUIRK_INDEX_IS_LOW, true);
	assert_verdict("vport_modifiers", "contradicted");
	finish();
}
END_TEST

START_TEST(a_twin_carries_them)
{
	start();
	for (unsigned disguise = 0; disguise < 2; disguise++) {
		struct twin *twin = twin_of(bed, disguise);
		struct testbed *copy = testbed_on_twin(twin, NULL);
		port_id same = fabric_find_port(twin->fabric, probe->fabric->ports[host].guid);
		struct sim_port_facts red, blue;
		uint8_t name[SIM_ATTRIBUTE_MAX];

		ck_assert_int_eq(same == NO_PORT, disguise);
		for (same = 0; twin->fabric->ports[same].lid != probe_lid(host);)
			same++;
		sim_port_facts(copy->sim, vport_id(same, 1), &red);
		sim_port_facts(copy->sim, vport_id(same, BLUE_INDEX), &blue);
		ck_assert(red.state == PORT_ACTIVE && red.grh_required &&
			  red.lid == probe_lid(host));
		ck_assert(blue.state == PORT_ACTIVE && blue.lid == BLUE_LID);
		ck_assert_uint_eq(blue.pkeys[1], BLUE_KEY);
		ck_assert(!sim_vport_exists(copy->sim, vport_id(same, 2)));
		ck_assert(red.port_guid && red.port_guid < blue.port_guid);
		ck_assert_int_eq(blue.port_guid != BLUE, disguise);
		sim_read(copy->sim, same, ATTR_VNODE_DESCRIPTION, 1 << VPORT_INDEX_SHIFT, name);
		ck_assert_contains((char *)name, disguise ? "-vm1" : "vm00000001");
		testbed_free(copy);
		twin_free(twin);
	}
	finish();
}
END_TEST

SUITE("doctor's vports", our_modifiers_are_held_against_them, a_twin_carries_them)
