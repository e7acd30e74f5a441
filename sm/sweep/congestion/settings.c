/* What the policy means for one device. */
#include "sm/sweep/congestion/private.h"

enum { DEFAULT_INCREASE = 5, DEFAULT_TIMER = 10, DEFAULT_TRIGGER = 8 };
enum { PACKET_OVERHEAD = 40, BYTES_PER_MEGABIT = 125000 };

static void put_delay(uint8_t *at, struct packet_delay delay)
{
	field_put(at, CC_DELAY_SHIFT, delay.shift);
	field_put(at, CC_DELAY_MULTIPLIER, delay.multiplier);
}

/* An empty port keeps its bit, so that a cable that comes and goes costs no Set. */
static void put_ports(const struct visit *visit, uint8_t *mask, const struct number_set *set,
		      enum set_kind unstated)
{
	const struct fabric *fabric = visit->congestion->model->fabric;
	enum set_kind kind = set->kind ?: unstated;

	for (unsigned number = 0; number <= node_of(fabric, visit->port)->port_count; number++) {
		port_id peer = fabric->ports[visit->port + number].peer;

		if (kind == SET_LISTED)
			field_put(mask, CC_MASK_BIT(number),
				  field_get(set->listed, CC_MASK_BIT(number)));
		else if (kind == SET_ALL || !number)
			field_put(mask, CC_MASK_BIT(number), number > 0);
		else if (peer != NO_PORT)
			field_put(mask, CC_MASK_BIT(number), is_end_port(fabric, peer));
	}
}

static void want_marking(const struct visit *visit, uint8_t *setting)
{
	const struct policy_marking *marking = &settings_of(visit)->switches;

	field_put(setting, CC_SWITCH_THRESHOLD, marking->threshold);
	field_put(setting, CC_SWITCH_PACKET_SIZE, marking->packet_size);
	field_put(setting, CC_SWITCH_MARKING_RATE,
		  MIN(marking->marking_rate, visit->congestion->layout->marking_rate_max));
	put_ports(visit, setting + CC_SWITCH_VICTIMS_OFFSET, &marking->victim_ports,
		  is_omnipath(visit->congestion) ? SET_ALL : SET_HOSTS);
	if (!field_get(visit->info, CC_INFO_STARVATION))
		return;
	put_ports(visit, setting + CC_SWITCH_STARVED_OFFSET, &marking->starvation_ports,
		  SET_LISTED);
	field_put(setting, CC_SWITCH_STARVATION_THRESHOLD, marking->starvation_threshold);
	put_delay(setting + field_offset(CC_SWITCH_STARVATION_DELAY) / 8,
		  marking->starvation_delay);
}

static bool want_switch(struct visit *visit)
{
	uint8_t held[CC_SWITCH_SIZE], *setting = visit->wanted;
	bool enabled = settings_of(visit)->enabled;

	memcpy(held, setting, sizeof(held));
	if (enabled) {
		want_marking(visit, setting);
	} else {
		field_put(setting, CC_SWITCH_THRESHOLD, 0);
		field_put(setting, CC_SWITCH_STARVATION_THRESHOLD, 0);
	}
	unsigned differing = congestion_differing_parts(held, setting);

	field_put(setting, CC_SWITCH_VALID,
		  differing | (enabled ? CC_PART_VICTIMS | CC_PART_THRESHOLD | CC_PART_RATE : 0));
	return differing;
}

static unsigned value_for(struct by_sl values, unsigned sl, unsigned unstated)
{
	return values.count ? values.at[MIN(sl, values.count - 1)] : unstated;
}

static uint8_t *entry_of(const struct congestion_layout *layout, uint8_t *setting, unsigned sl)
{
	return setting + layout->host.first_sl + sl * layout->host.sl_size;
}

static bool entries_differ(const struct congestion_layout *layout, const uint8_t *a,
			   const uint8_t *b)
{
	return memcmp(a + layout->host.first_sl, b + layout->host.first_sl,
		      layout->host.size - layout->host.first_sl) != 0;
}

static bool want_host(struct visit *visit)
{
	const struct congestion_layout *layout = visit->congestion->layout;
	const struct policy_throttling *hosts = &settings_of(visit)->hosts;
	bool enabled = settings_of(visit)->enabled;
	uint8_t held[SMP_DATA_MAX], *setting = visit->wanted;
	uint32_t sls = 0;

	memcpy(held, setting, layout->host.size);
	for (unsigned sl = 0; sl < layout->host.sl_count; sl++) {
		uint8_t *entry = entry_of(layout, setting, sl);

		if (enabled && hosts->sls.kind == SET_LISTED &&
		    !field_get(hosts->sls.listed, CC_MASK_BIT(sl)))
			continue;
		sls |= UINT32_C(1) << sl;
		memset(entry, 0, layout->host.sl_size);
		if (!enabled)
			continue;
		field_put(entry, layout->host.increase,
			  value_for(hosts->increase, sl, DEFAULT_INCREASE));
		field_put(entry, layout->host.timer, value_for(hosts->timer, sl, DEFAULT_TIMER));
		field_put(entry, layout->host.trigger,
			  value_for(hosts->trigger, sl, DEFAULT_TRIGGER));
		field_put(entry, layout->host.minimum, value_for(hosts->minimum, sl, 0));
	}
	field_put(setting, layout->host.valid_sls, sls);
	field_put(setting, layout->host.per_sl, enabled && hosts->per_sl);
	/* hfi1 says that it works by SL, whatever it was told. */
	return entries_differ(layout, held, setting) ||
	       (enabled && (sls & ~field_get(held, layout->host.valid_sls) ||
			    (!is_omnipath(visit->congestion) &&
			     field_get(held, layout->host.per_sl) != hosts->per_sl)));
}

static unsigned step_count(const struct visit *visit)
{
	const struct policy_throttling *hosts = &settings_of(visit)->hosts;

	return MIN(hosts->table.count ?: hosts->table_size,
		   field_get(visit->info, CC_INFO_TABLE_BLOCKS) * CC_STEPS_PER_BLOCK);
}

unsigned settings_table_blocks(const struct visit *visit)
{
	return (step_count(visit) + CC_STEPS_PER_BLOCK - 1) / CC_STEPS_PER_BLOCK;
}

/* With the largest shift that leaves room, which makes the finest steps. */
static struct packet_delay longest_delay(const struct visit *visit)
{
	const struct policy_throttling *hosts = &settings_of(visit)->hosts;
	const struct port *link = &visit->congestion->model->fabric->ports[visit->port];
	unsigned mtu = MIN((unsigned)(link->mtu ?: link->mtu_cap), hosts->delay_mtu ?: UINT8_MAX);
	double packet_time = (double)(mtu_bytes(mtu) + PACKET_OVERHEAD) /
			     ((double)MAX(rate_mbps(link->rate), 1) * BYTES_PER_MEGABIT);
	unsigned shift = field_max(CC_DELAY_SHIFT);
	uint64_t multiplier =
		(uint64_t)((double)((uint64_t)hosts->max_delay_ns << shift) * 1e-9 / packet_time);

	for (; shift && multiplier > field_max(CC_DELAY_MULTIPLIER); shift--)
		multiplier /= 2;
	return (struct packet_delay){ .shift = shift,
				      .multiplier =
					      MIN(multiplier, field_max(CC_DELAY_MULTIPLIER)) };
}

/* The steps in this request that are in use. */
static unsigned steps_here(const struct visit *visit)
{
	return is_omnipath(visit->congestion) ?
		       step_count(visit) :
		       MIN(step_count(visit) - visit->block * CC_STEPS_PER_BLOCK,
			   CC_STEPS_PER_BLOCK);
}

static bool tables_differ(const struct visit *visit, const uint8_t *a, const uint8_t *b)
{
	unsigned offset = visit->congestion->layout->first_step;

	return field_get(a, CC_TABLE_LAST_STEP) != field_get(b, CC_TABLE_LAST_STEP) ||
	       memcmp(a + offset, b + offset, 2 * steps_here(visit)) != 0;
}

static bool want_table(struct visit *visit)
{
	const struct policy_throttling *hosts = &settings_of(visit)->hosts;
	struct packet_delay longest = longest_delay(visit);
	unsigned last = step_count(visit) - 1;
	uint8_t held[sizeof(visit->wanted)];

	memcpy(held, visit->wanted, sizeof(held));
	memset(visit->wanted, 0, sizeof(visit->wanted));
	field_put(visit->wanted, CC_TABLE_LAST_STEP, last);
	for (unsigned i = 0; i < steps_here(visit); i++) {
		unsigned step = visit->block * CC_STEPS_PER_BLOCK + i;
		uint8_t *at = visit->wanted + visit->congestion->layout->first_step + 2 * i;
		struct packet_delay delay = longest;

		if (hosts->table.count) {
			put_delay(at, hosts->table.at[step]);
		} else if (step) {
			delay.multiplier = (uint16_t)(step * ((double)longest.multiplier / last));
			put_delay(at, delay);
		}
	}
	return tables_differ(visit, held, visit->wanted);
}

bool settings_want(struct visit *visit)
{
	switch (visit->stage) {
	case STAGE_SWITCH:
		return want_switch(visit);
	case STAGE_TABLE:
		return want_table(visit);
	case STAGE_HOST:
		return want_host(visit);
	default:
		return false;
	}
}

bool settings_were_taken(const struct visit *visit, const uint8_t *reply)
{
	switch (visit->stage) {
	case STAGE_SWITCH:
		return !(congestion_differing_parts(reply, visit->wanted) & CC_PART_THRESHOLD);
	case STAGE_TABLE:
		return !tables_differ(visit, reply, visit->wanted);
	default:
		return !entries_differ(visit->congestion->layout, reply, visit->wanted);
	}
}
