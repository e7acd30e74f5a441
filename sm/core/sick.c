#include "sm/core/sick.h"

/* A record is the site and these bytes. Its key is the site's near end. */
enum { FINDING_AT = SITE_SIZE, RELAPSES_AT, ON_TRIAL_AT, RECORD_SIZE };
enum { VALUE_SIZE = RECORD_SIZE - SITE_END_SIZE };

static void gather(void *list, const struct ledger_record *record)
{
	uint8_t bytes[RECORD_SIZE];

	if (record->key_size != SITE_END_SIZE || record->value_size < VALUE_SIZE)
		return;
	memcpy(bytes, record->key, SITE_END_SIZE);
	memcpy(bytes + SITE_END_SIZE, record->value, VALUE_SIZE);

	struct sick_cable cable = { site_read(bytes), bytes[FINDING_AT], bytes[RELAPSES_AT],
				    bytes[ON_TRIAL_AT] };

	g_array_append_val(list, cable);
}

GArray *sick_load(struct ledger *ledger)
{
	GArray *list = g_array_new(false, false, sizeof(struct sick_cable));

	ledger_each(ledger, LEDGER_SICK, gather, list);
	return list;
}

void sick_put(struct ledger *ledger, const struct sick_cable *cable)
{
	uint8_t bytes[RECORD_SIZE] = { [FINDING_AT] = cable->finding,
				       [RELAPSES_AT] = cable->relapses,
				       [ON_TRIAL_AT] = cable->on_trial };

	site_write(cable->site, bytes);
	ledger_put(ledger, LEDGER_SICK, bytes, SITE_END_SIZE, bytes + SITE_END_SIZE, VALUE_SIZE);
}

void sick_delete(struct ledger *ledger, const struct sick_cable *cable)
{
	uint8_t bytes[SITE_SIZE] = { 0 };

	site_write(cable->site, bytes);
	ledger_delete(ledger, LEDGER_SICK, bytes, SITE_END_SIZE);
}
