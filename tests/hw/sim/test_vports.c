#include <glib.h>

#include "ib/attr_vport.h"
#include "tests/support/probe.h"
#include "tests/support/suite.h"

#define ck_assert_bad(call, reason) ck_assert_refused(probe, call, SMP_STATUS_BAD_VALUE, reason)

#define RED UINT64_C(0x0002c9aa00000001)
#define BLUE UINT64_C(0x0002c9aa00000002)

static struct probe *probe;
static port_id host;

static void start(void)
{
	probe = probe_new("fattree2:4", (struct sim_options){ 0 });
	host = probe_host(probe, 3);
	probe_bring_up(probe);
}

static int change(uint16_t attribute, unsigned index, uint32_t field, uint64_t value)
{
	ck_assert_int_eq(probe_get(probe, host, attribute, index << 16), 0);
	if (attribute == ATTR_VPORT_INFO)
		field_put(probe->data, VPORT_STATE, 0);
	field_put(probe->data, field, value);
	return probe_set(probe, host, attribute, index << 16, IB_SMP_DATA_SIZE);
}

static int set_state(unsigned index, enum port_state state)
{
	return change(ATTR_VPORT_INFO, index, VPORT_STATE, state);
}

static void enable(void)
{
	ck_assert_int_eq(change(ATTR_VIRTUALIZATION_INFO, 0, VIRTUALIZATION_ENABLE, 1), 0);
}

static void activate(unsigned index)
{
	ck_assert_int_eq(set_state(index, PORT_ARMED), 0);
	ck_assert_int_eq(set_state(index, PORT_ACTIVE), 0);
}

static const uint8_t *read_at(uint16_t attribute, unsigned index)
{
	ck_assert_int_eq(probe_get(probe, host, attribute, index << 16), 0);
	return probe->data;
}

/* The bytes are spelt out, so that the layouts are not their own judge. */
START_TEST(attributes_lie_where_the_vendor_has_them)
{
	start();
	sim_vport_add(probe->sim, host, RED, false);
	sim_vport_add(probe->sim, host, BLUE, true);
	ck_assert_mem_eq(read_at(0xffb3, 0), "\x11\x11", 2);
	enable();
	ck_assert_mem_eq(read_at(0xffb0, 0), "\x01\x00\x00\x02\x80\x00\x00", 7);
	activate(1);
	ck_assert_mem_eq(read_at(0xffb3, 0), "\x24\x21", 2);
	ck_assert_mem_eq(read_at(0xffb1, 2),
			 "\x24\x01\0\x01\0\0\0\0\xff\xff\0\0\x00\x02\xc9\xaa\0\0\0\x02", 20);
	ck_assert_mem_eq(read_at(0xffb2, 1), "\0\x80\x01\x01\x00\x02\xc9\xaa\0\0\0\x01", 12);
	ck_assert_str_eq((const char *)read_at(0xffb4, 1), "vm00000001 mlx5_0");
	probe_free(probe);
}

START_TEST(what_hardware_would_refuse_is_refused)
{
	start();
	sim_vport_add(probe->sim, host, BLUE, true);
	enable();
	ck_assert_bad(probe_get(probe, host, ATTR_VPORT_INFO, SIM_VPORT_CAP << 16),
		      SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_get(probe, host, ATTR_VPORT_PKEY_TABLE, 1 << 16 | 4),
		      SIM_REFUSED_MODIFIER);
	ck_assert_bad(probe_get(probe, host, ATTR_VPORT_STATE, 2), SIM_REFUSED_MODIFIER);
	ck_assert_bad(set_state(2, PORT_ARMED), SIM_REFUSED_STATE);
	ck_assert_bad(set_state(0, PORT_ACTIVE), SIM_REFUSED_STATE);
	ck_assert_bad(change(ATTR_VPORT_INFO, 1, VPORT_LID, 0xc000), SIM_REFUSED_VALUE);
	ck_assert_int_eq(change(ATTR_VPORT_INFO, 1, VPORT_LID, 0), 0);
	field_put(probe->data, VPORT_LID, 0);
	field_put(probe->data, VPORT_STATE, PORT_ARMED);
	ck_assert_int_eq(probe_set(probe, host, ATTR_VPORT_INFO, 1 << 16, IB_SMP_DATA_SIZE), 0);
	field_put(probe->data, VPORT_LID, 0);
	field_put(probe->data, VPORT_STATE, PORT_ACTIVE);
	ck_assert_bad(probe_set(probe, host, ATTR_VPORT_INFO, 1 << 16, IB_SMP_DATA_SIZE),
		      SIM_REFUSED_STATE);
	ck_assert_refused(
		probe,
		probe_get(probe, probe->fabric->ports[host].peer, ATTR_VIRTUALIZATION_INFO, 0),
		UMAD_STATUS_ATTR_NOT_SUPPORTED, SIM_REFUSED_UNSUPPORTED);
	probe_free(probe);
}

static port_id receiver(port_id from, port_id to, uint64_t guid, uint16_t pkey)
{
	struct sim_delivery delivery = sim_send_packet(
		probe->sim, &(struct sim_packet){ from, probe_lid(to), pkey, .to_guid = guid });
	port_id first = delivery.count ? delivery.receivers[0] : NO_PORT;

	g_free(delivery.receivers);
	return first;
}

START_TEST(only_the_gid_and_the_key_reach_a_virtual_port)
{
	start();
	port_id red = sim_vport_add(probe->sim, host, RED, false), other = probe->port;

	enable();
	ck_assert_uint_eq(receiver(other, host, 0, 0xffff), NO_PORT);
	activate(0);
	ck_assert_uint_eq(receiver(other, host, RED, 0xffff), NO_PORT);
	activate(1);
	ck_assert_uint_eq(receiver(other, host, 0, 0xffff), host);
	ck_assert_uint_eq(receiver(other, host, RED, 0xffff), red);
	ck_assert_uint_eq(receiver(other, host, BLUE, 0xffff), NO_PORT);
	ck_assert_uint_eq(receiver(red, other, 0, 0xffff), NO_PORT);
	ck_assert_uint_eq(receiver(red, other, probe->fabric->ports[other].guid, 0xffff), other);
	ck_assert_int_eq(change(ATTR_VPORT_PKEY_TABLE, 1, FIELD(0, 0, 16), 0x8010), 0);
	ck_assert_uint_eq(receiver(other, host, RED, 0xffff), NO_PORT);
	ck_assert_uint_eq(receiver(other, host, 0, 0xffff), host);
	probe_free(probe);
}

/* Each of these is true with its quirk, and false without. */

static bool skips_armed(void)
{
	enable();
	return !set_state(0, PORT_ACTIVE);
}

static bool takes_repeats(void)
{
	enable();
	activate(0);
	return !set_state(0, PORT_ACTIVE);
}

static bool checks_fields(void)
{
	enable();
	return change(ATTR_VPORT_INFO, 0, VPORT_PROFILE, 7);
}

static bool forgets_enable(void)
{
	enable();
	sim_cut(probe->sim, host);
	sim_restore(probe->sim, host);
	return !field_get(read_at(ATTR_VIRTUALIZATION_INFO, 0), VIRTUALIZATION_ENABLE);
}

static bool lmc_applies(void)
{
	sim_vport_add(probe->sim, host, RED, true);
	enable();
	probe_read_port(probe, host);
	field_put(probe->data, IB_PORT_LID, 400);
	field_put(probe->data, IB_PORT_LMC, 1);
	ck_assert_int_eq(probe_write_port(probe, host), 0);
	return change(ATTR_VPORT_INFO, 1, VPORT_LID, 501);
}

static bool host_keeps_running(void)
{
	enable();
	return receiver(probe->port, host, 0, 0xffff) == host;
}

static bool shares_host_keys(void)
{
	enable();
	probe_pkey(probe, host, 1, 0x8010);
	return read_at(ATTR_VPORT_PKEY_TABLE, 0)[3] == 0x10;
}

static bool keeps_old_settings(void)
{
	port_id vport = sim_vport_add(probe->sim, host, RED, false);

	enable();
	change(ATTR_VPORT_PKEY_TABLE, 1, FIELD(0, 0, 16), 0x8010);
	sim_vport_remove(probe->sim, vport);
	sim_vport_add(probe->sim, host, BLUE, false);
	return read_at(ATTR_VPORT_PKEY_TABLE, 1)[1] == 0x10;
}

static bool hides_while_off(void)
{
	return probe_get(probe, host, ATTR_VPORT_INFO, 0);
}

static bool index_is_low(void)
{
	sim_vport_add(probe->sim, host, RED, false);
	enable();
	return field_get(read_at(ATTR_VPORT_INFO, 1), VPORT_GUID) != RED;
}

static bool zero_clears(void)
{
	enable();
	sim_vport_add(probe->sim, host, RED, false);
	change(ATTR_VIRTUALIZATION_INFO, 0, VIRTUALIZATION_STATE_CHANGE, 0);
	return !field_get(probe->data, VIRTUALIZATION_STATE_CHANGE);
}

static bool lacks_attributes(void)
{
	return probe_get(probe, host, ATTR_VIRTUALIZATION_INFO, 0) ==
	       UMAD_STATUS_ATTR_NOT_SUPPORTED;
}

static bool new_revision(void)
{
	return read_at(ATTR_VIRTUALIZATION_INFO, 0)[6];
}

/* The Notice of the last trap that one more virtual port has caused, or zeros. */
static const uint8_t *trap_for_change(port_id *vport)
{
	struct sim_endpoint *listener = sim_attach(probe->sim, probe->port, NULL, NULL);
	struct sim_message *message;

	ck_assert_int_ge(
		sim_register(listener, &(struct sim_agent){ UMAD_CLASS_SUBN_LID_ROUTED, 1,
							    .methods = { 1 << UMAD_METHOD_TRAP } }),
		0);
	if (*vport == NO_PORT)
		*vport = sim_vport_add(probe->sim, host, RED, true);
	else
		sim_vport_change(probe->sim, *vport, RED, "vm");
	memset(probe->data, 0, IB_SMP_DATA_SIZE);
	for (; !sim_receive(listener, &message); g_free(message))
		memcpy(probe->data, message->mad + 64, IB_SMP_DATA_SIZE);
	sim_detach(listener);
	return probe->data;
}

static bool generic_traps(void)
{
	enable();
	const uint8_t *notice = trap_for_change(&(port_id){ NO_PORT });

	ck_assert_uint_eq(vport_trap_of(notice), 1146);
	return (notice[62] << 8 | notice[63]) != 1146;
}

static bool traps_from_vport(void)
{
	port_id vport = sim_vport_add(probe->sim, host, RED, true);

	enable();
	change(ATTR_VPORT_INFO, 1, VPORT_LID, 500);
	ck_assert_uint_eq(vport_trap_of(trap_for_change(&vport)), 1144);
	ck_assert_uint_eq(probe->data[23], 1);
	return field_get(probe->data, VPORT_NOTICE_LID) == 500;
}

static bool loses_traps(void)
{
	enable();
	return !vport_trap_of(trap_for_change(&(port_id){ NO_PORT }));
}

static bool traps_once(void)
{
	ck_assert(!loses_traps());
	return !vport_trap_of(trap_for_change(&(port_id){ NO_PORT }));
}

START_TEST(each_quirk_works_both_ways)
{
	static bool (*const shows[QUIRK_COUNT])(void) = {
		skips_armed,	 takes_repeats,	     checks_fields,    forgets_enable,
		lmc_applies,	 host_keeps_running, shares_host_keys, keeps_old_settings,
		hides_while_off, index_is_low,	     generic_traps,    traps_from_vport,
		traps_once,	 zero_clears,	     loses_traps,      lacks_attributes,
		new_revision,
	};

	for (unsigned round = 0; round < 2 * QUIRK_COUNT; round++) {
		start();
		sim_set_quirk(probe->sim, round / 2, round % 2);
		ck_assert_msg(shows[round / 2]() == round % 2, "%s is wrong when %s",
			      sim_quirk_name(round / 2), round % 2 ? "on" : "off");
		probe_free(probe);
	}
}

SUITE("simulated virtual ports", attributes_lie_where_the_vendor_has_them,
      what_hardware_would_refuse_is_refused, only_the_gid_and_the_key_reach_a_virtual_port,
      each_quirk_works_both_ways)
