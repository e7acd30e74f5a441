#include "sm/pm/serials.h"

#include "ib/base/text.h"
#include "ib/names.h"
#include "sm/core/modules.h"
#include "sm/pm/health.h"

enum { SERIALS_MAX = 2 * HEALTH_STORED_MAX };

struct known {
	uint8_t key[SITE_SIZE];
	char serial[MODULE_TEXT_SIZE + 1];
};

static void gather(void *list, const struct ledger_record *record)
{
	struct known known = { 0 };

	if (record->key_size != SITE_END_SIZE)
		return;
	memcpy(known.key, record->key, SITE_END_SIZE);
	text_clean(known.serial, record->value, MIN(record->value_size, MODULE_TEXT_SIZE));
	g_array_append_val(list, known);
}

/* Of this end alone: two transceivers on one fibre have a number each. */
static const char *serial_in(const struct readings *readings, port_id port)
{
	struct site site = site_of(readings->fabric, port);
	const struct module_reading *reading =
		modules_find(readings->modules, site.guid, site.port);

	return reading ? reading->module.serial : "";
}

enum past { PAST_NONE, PAST_ERRORS, PAST_FINDINGS };

static enum past past_of_end(const struct port_reading *reading)
{
	if (reading->findings & CABLE_FINDINGS || reading->acknowledged || reading->suspect)
		return PAST_FINDINGS;
	return reading->recent_errors ? PAST_ERRORS : PAST_NONE;
}

static enum past past_of(const struct readings *readings, port_id port)
{
	port_id peer = readings->fabric->ports[port].peer;

	return MAX(past_of_end(&readings->ports[port]),
		   peer == NO_PORT ? PAST_NONE : past_of_end(&readings->ports[peer]));
}

/* Mere errors get only half of the room. */
static void note_new(struct ledger *ledger, const struct readings *readings, const bool *noted,
		     unsigned count)
{
	for (port_id port = 0; port < readings->fabric->port_count; port++) {
		uint8_t key[SITE_SIZE] = { 0 };

		if (noted[port] || count >= past_of(readings, port) * SERIALS_MAX / PAST_FINDINGS)
			continue;
		const char *serial = serial_in(readings, port);

		if (!*serial)
			continue;
		site_write(site_of(readings->fabric, port), key);
		ledger_put(ledger, LEDGER_SERIAL, key, SITE_END_SIZE, serial, strlen(serial));
		count++;
	}
}

GArray *serials_follow(struct ledger *ledger, struct journal *journal,
		       const struct readings *readings)
{
	const struct fabric *fabric = readings->fabric;
	g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct known));
	g_autofree bool *noted = g_new0(bool, fabric->port_count);
	GArray *swapped = g_array_new(false, false, sizeof(port_id));

	ledger_each(ledger, LEDGER_SERIAL, gather, list);
	for (unsigned i = 0; i < list->len; i++) {
		const struct known *known = &g_array_index(list, struct known, i);
		port_id port = site_find(fabric, site_read(known->key));
		/* One that is away may be in the middle of a swap, so it stays while there is room.
		 */
		bool keeps = list->len < SERIALS_MAX / 2;

		if (port != NO_PORT && fabric->ports[port].peer != NO_PORT) {
			const char *serial = serial_in(readings, port);
			bool is_new = *serial && strcmp(serial, known->serial) != 0;

			keeps = past_of(readings, port) && !is_new;
			if (is_new && past_of(readings, port)) {
				journal_event_at(journal, site_of(fabric, port), SEVERITY_INFO,
						 "cable_replaced",
						 "%s: serial number %s replaces %s at the first "
						 "port, so the old cable's errors are forgotten",
						 cable_name(fabric, port).text, serial,
						 known->serial);
				g_array_append_val(swapped, port);
			}
		}
		if (port != NO_PORT)
			noted[port] = true;
		if (!keeps)
			ledger_delete(ledger, LEDGER_SERIAL, known->key, SITE_END_SIZE);
	}
	if (!swapped->len)
		note_new(ledger, readings, noted, list->len);
	return swapped;
}
