/* What the web page is given to draw. */
#include "ib/wire.h"
#include "sm/core/json.h"
#include "sm/core/membership.h"
#include "sm/core/readings.h"
#include "sm/core/snapshot.h"
#include "sm/core/subnet.h"
#include "sm/policy/policy.h"
#include "sm/view/losses.h"
#include "sm/view/map.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

static void record_loss(struct ledger *ledger, uint64_t guid, unsigned number, uint64_t far_guid,
			unsigned far_number, const char *name)
{
	uint8_t key[9] = { [8] = number }, value[9 + 2 * DESCRIPTION_SIZE] = { [8] = far_number };

	field_put(key, FIELD(0, 0, 64), guid);
	field_put(value, FIELD(0, 0, 64), far_guid);
	g_strlcpy((char *)value + 9, name, DESCRIPTION_SIZE);
	ledger_put(ledger, LEDGER_GONE, key, sizeof(key), value, sizeof(value));
}

static struct fabric *undo(const struct fabric *fabric, struct ledger *ledger, bool unrecorded)
{
	g_autoptr(GArray) losses = losses_recall(ledger);

	return losses_undo(fabric, losses, unrecorded);
}

START_TEST(a_host_is_missed_until_its_port_is_taken)
{
	struct fabric *fabric = sample_addressed("fattree2:4", 0);
	struct ledger *ledger = ledger_new();
	port_id first = sample_port(fabric, "leaf0[1]"), second = sample_port(fabric, "leaf0[2]");
	port_id lost = fabric->ports[first].peer, moved = fabric->ports[second].peer;
	port_id trunk = sample_port(fabric, "leaf0[3]");

	fabric_remove_node(fabric, fabric->ports[lost].node);
	fabric_disconnect(fabric, trunk);

	struct fabric *before = undo(fabric, ledger, false), *observed = undo(fabric, ledger, true);

	ck_assert(before->ports[first].peer == lost && !node_of(before, lost)->absent);
	ck_assert(before->ports[trunk].peer == NO_PORT && observed->ports[trunk].peer != NO_PORT);
	fabric_connect(fabric, first, moved);

	struct fabric *after = undo(fabric, ledger, false);

	ck_assert(node_of(after, lost)->absent && after->ports[second].peer == NO_PORT);
	shared_release(after);
	shared_release(observed);
	shared_release(before);
	shared_release(fabric);
	ledger_free(ledger);
}
END_TEST

START_TEST(a_record_brings_back_only_what_fits)
{
	struct fabric *fabric = sample_addressed("fattree2:4", 0);
	struct ledger *ledger = ledger_new();
	port_id trunk = sample_port(fabric, "leaf0[3]");
	uint64_t leaf = node_of(fabric, trunk)->guid;

	fabric_disconnect(fabric, trunk);
	record_loss(ledger, 0xa0, 0, 0, 0, "old\033spine");
	record_loss(ledger, 0xa0, 9, leaf, 3, "");
	record_loss(ledger, 0xa0, 10, leaf, 4, "");
	record_loss(ledger, 0xa0, 11, leaf, 200, "");
	record_loss(ledger, 0xa0, 255, 0xa0, 255, "");
	record_loss(ledger, 0xa0, 12, 0xa0, 12, "");
	ledger_put(ledger, LEDGER_GONE, "short", 5, "", 1);

	struct fabric *whole = undo(fabric, ledger, false);

	ck_assert_uint_eq(whole->node_count, fabric->node_count + 1);
	ck_assert_uint_eq(whole->ports[trunk].peer, sample_port(whole, "old?spine[9]"));
	ck_assert_uint_eq(fabric_size(whole).cables, fabric_size(fabric).cables + 1);
	shared_release(whole);
	shared_release(fabric);
	ledger_free(ledger);
}
END_TEST

/* Its parts, as a sum of these. `view->known` is then its tags. */
enum { FABRIC = 1, READINGS = 2 };

static unsigned next_map(struct view *view)
{
	g_autofree char *text = sample_output(map_write(view, out));
	json_auto_t *map = json_loads(text, 0, NULL);

	json_decref((json_t *)view->known);
	view->known = json_incref(json_object_get(map, "about"));
	ck_assert(view->known);
	return FABRIC * !!json_object_get(map, "fabric") +
	       READINGS * !!json_object_get(map, "readings");
}

START_TEST(only_what_has_changed_is_sent)
{
	struct fabric *fabric = sample_addressed("fattree2:4", 0);
	struct readings *readings = readings_new(fabric);
	struct subnet subnet = { .ledger = ledger_new() };
	struct snapshot snapshot = { .policy = policy_default(), .self = NO_PORT };
	struct view view = { .fabric = fabric, .subnet = &subnet, .snapshot = &snapshot };

	ck_assert_uint_eq(next_map(&view), FABRIC);
	ck_assert_uint_eq(next_map(&view), 0);
	readings->time = 1;
	view.readings = readings;
	ck_assert_uint_eq(next_map(&view), READINGS);
	ck_assert_uint_eq(next_map(&view), 0);
	fabric->nodes[0].description[0]++;
	ck_assert_uint_eq(next_map(&view), FABRIC + READINGS);
	fabric_disconnect(fabric, sample_port(fabric, "leaf1[3]"));
	ck_assert_uint_eq(next_map(&view), FABRIC + READINGS);
	record_loss(subnet.ledger, 0xa0, 0, 0, 0, "spine");
	ck_assert_uint_eq(next_map(&view), FABRIC + READINGS);
	ck_assert_uint_eq(next_map(&view), 0);
	json_decref((json_t *)view.known);
	shared_release(snapshot.policy);
	ledger_free(subnet.ledger);
	shared_release(readings);
	shared_release(fabric);
}
END_TEST

START_TEST(an_alias_is_listed_with_its_host)
{
	struct fabric *fabric = sample_addressed("fattree2:4", 0);
	port_id host = fabric->ports[sample_port(fabric, "leaf0[1]")].peer;
	struct alias_guid aliases[] = { { 0xdead, 0xa1, 1 },
					{ fabric->ports[host].guid, 0xa2, 7 } };
	struct membership *membership = g_new(struct membership, 1);
	struct subnet subnet = { 0 };
	struct view view = { .fabric = fabric, .subnet = &subnet };

	*membership = (struct membership){ .alias_count = 2, .aliases = aliases };
	shared_init(membership, g_free);
	slot_init(&subnet.membership);
	slot_publish(&subnet.membership, membership);

	g_autofree char *text = sample_output(map_write_virtual(&view, out));
	json_auto_t *rows = json_loads(text, 0, NULL);
	json_auto_t *wanted = json_pack("[[o i i o]]", json_guid(node_of(fabric, host)->guid), 1, 7,
					json_guid(0xa2));

	ck_assert_msg(json_equal(rows, wanted), "%s", text);
	slot_destroy(&subnet.membership);
	shared_release(fabric);
}
END_TEST

SUITE("map", a_host_is_missed_until_its_port_is_taken, a_record_brings_back_only_what_fits,
      only_what_has_changed_is_sent, an_alias_is_listed_with_its_host)
