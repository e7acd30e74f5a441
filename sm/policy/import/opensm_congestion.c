/* The congestion control in opensm.conf. What OpenSM does not call valid stays as at power-on. */
#include "ib/congestion.h"
#include "sm/policy/file/value_congestion.h"
#include "sm/policy/import/opensm.h"

#define SWITCH_OPTION "cc_sw_cong_setting_"
#define HOST_OPTION "cc_ca_cong_setting_"

enum { THEIR_STEPS_MAX = 128, MASK_DIGITS = CC_MASK_BITS / 4 };

struct options {
	struct draft *draft;
	const struct opensm_option *first, *end;
};

#define for_each_option(options, option, its_name)                                                 \
	for (const struct opensm_option *(option) = (options)->first; (option) < (options)->end;   \
	     (option)++)                                                                           \
		if (strcmp((option)->name, its_name) == 0)

static void skip(const struct options *options, const struct opensm_option *option)
{
	draft_lose(options->draft, option->place, false, "%s has no valid value, so it is skipped",
		   option->name);
}

static uint64_t number_of(const struct options *options, const char *name, uint64_t max)
{
	uint64_t result = 0, number;

	for_each_option(options, option, name)
	{
		if (opensm_number(option->value, &number) && number <= max)
			result = number;
		else
			skip(options, option);
	}
	return result;
}

static bool read_mask(const char *text, uint8_t *mask)
{
	text += 2 * (g_ascii_strncasecmp(text, "0x", 2) == 0);
	size_t length = strspn(text, "0123456789abcdefABCDEF");

	if (!length || text[length])
		return false;
	length = MIN(length, MASK_DIGITS);
	memset(mask, 0, CC_MASK_BITS / 8);
	for (size_t i = 0; i < length; i++)
		field_put(mask, field_at(FIELD(0, 0, 4), MASK_DIGITS - length + i),
			  g_ascii_xdigit_value(text[i]));
	return true;
}

static json_t *ports_of(const struct options *options, const char *name)
{
	struct number_set set = { .kind = SET_LISTED };

	for_each_option(options, option, name)
	{
		if (!read_mask(option->value, set.listed))
			skip(options, option);
	}
	return type_ports.show(&set);
}

/* NULL unless it is a list of them. */
static json_t *read_delays(const char *text)
{
	g_auto(GStrv) steps = g_strsplit(text, ",", THEIR_STEPS_MAX + 1);
	json_auto_t *list = json_array();

	for (unsigned i = 0; steps[i] && i < THEIR_STEPS_MAX; i++) {
		g_auto(GStrv) parts = g_strsplit(steps[i], ":", 2);
		uint64_t shift, multiplier;

		if (i && !steps[i + 1] && !*g_strstrip(steps[i]))
			break;
		if (g_strv_length(parts) < 2 || !opensm_number(g_strstrip(parts[0]), &shift) ||
		    !opensm_number(g_strstrip(parts[1]), &multiplier) ||
		    shift > field_max(CC_DELAY_SHIFT) ||
		    multiplier > field_max(CC_DELAY_MULTIPLIER))
			return NULL;
		json_array_append_new(list, type_packet_delay.show(&(struct packet_delay){
						    shift, multiplier, true }));
	}
	return json_incref(list);
}

static json_t *delays_of(const struct options *options, const char *name)
{
	json_t *result = json_array();

	for_each_option(options, option, name)
	{
		json_t *list =
			strcmp(option->value, "(null)") ? read_delays(option->value) : json_array();

		if (!list) {
			skip(options, option);
			continue;
		}
		json_decref(result);
		result = list;
	}
	return result;
}

static void put_number(const struct options *options, const char *path, uint64_t number)
{
	draft_number(draft_object(options->draft->policy, "congestion_control"),
		     draft_section("congestion_control"), path, number);
}

/* Takes over `value`. */
static void put(const struct options *options, const char *path, json_t *value)
{
	draft_put(draft_object(options->draft->policy, "congestion_control"), path, value);
}

static void convert_switches(const struct options *options, unsigned parts)
{
	static const struct {
		const char *theirs, *ours;
		enum congestion_part part;
		unsigned max;
	} numbers[] = {
		{ SWITCH_OPTION "threshold", "switches.threshold", CC_PART_THRESHOLD, 15 },
		{ SWITCH_OPTION "packet_size", "switches.packet_size", CC_PART_THRESHOLD,
		  UINT8_MAX },
		{ SWITCH_OPTION "marking_rate", "switches.marking_rate", CC_PART_RATE, UINT16_MAX },
		{ SWITCH_OPTION "credit_starvation_threshold", "switches.starvation_threshold",
		  CC_PART_STARVATION, 15 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		put_number(options, numbers[i].ours,
			   parts & numbers[i].part ?
				   number_of(options, numbers[i].theirs, numbers[i].max) :
				   0);
	put(options, "switches.victim_ports",
	    parts & CC_PART_VICTIMS ? ports_of(options, SWITCH_OPTION "victim_mask") :
				      json_string("none"));
	if (parts & CC_PART_STARVED)
		put(options, "switches.starvation_ports",
		    ports_of(options, SWITCH_OPTION "credit_mask"));
	if (parts & CC_PART_STARVATION) {
		json_auto_t *delays =
			delays_of(options, SWITCH_OPTION "credit_starvation_return_delay");

		put(options, "switches.starvation_delay", json_incref(json_array_get(delays, 0)));
	}
}

/* Each line gives an SL and its value. */
static json_t *values_by_sl(const struct options *options, const char *name, uint64_t max,
			    unsigned sls)
{
	uint64_t values[SL_COUNT] = { 0 }, sl, value;
	json_t *list = json_array();
	unsigned count = g_bit_storage(sls);

	for_each_option(options, option, name)
	{
		size_t length = strcspn(option->value, " \t");
		g_autofree char *first = g_strndup(option->value, length);
		g_autofree char *second = g_strstrip(g_strdup(option->value + length));

		if (opensm_number(first, &sl) && sl < SL_COUNT && opensm_number(second, &value) &&
		    value <= max)
			values[sl] = value;
		else
			skip(options, option);
	}
	while (count > 1 && values[count - 1] == values[count - 2])
		count--;
	for (unsigned i = 0; i < count; i++)
		json_array_append_new(list, json_integer((json_int_t)values[i]));
	return list;
}

static void convert_hosts(const struct options *options, unsigned sls, json_t *table)
{
	struct number_set set = { .kind = SET_LISTED };

	for (unsigned sl = 0; sl < SL_COUNT; sl++)
		field_put(set.listed, CC_MASK_BIT(sl), sls >> sl & 1);
	if (sls != UINT16_MAX)
		put(options, "hosts.sls", type_sls.show(&set));
	put_number(options, "hosts.per_sl",
		   number_of(options, HOST_OPTION "port_control", UINT16_MAX) & 1);
	if (sls) {
		put(options, "hosts.increase",
		    values_by_sl(options, HOST_OPTION "ccti_increase", UINT8_MAX, sls));
		put(options, "hosts.timer",
		    values_by_sl(options, HOST_OPTION "ccti_timer", UINT16_MAX, sls));
		put(options, "hosts.trigger",
		    values_by_sl(options, HOST_OPTION "trigger_threshold", UINT8_MAX, sls));
		put(options, "hosts.minimum",
		    values_by_sl(options, HOST_OPTION "ccti_min", UINT8_MAX, sls));
	}
	/* OpenSM leaves a table of one step empty. */
	put(options, "hosts.table",
	    json_array_size(table) > 1 ? json_incref(table) : json_pack("[s]", "0:0"));
}

void opensm_congestion(struct draft *draft, const struct opensm_option *all, unsigned count)
{
	const struct options options = { draft, all, all + count };
	unsigned parts = number_of(&options, SWITCH_OPTION "control_map", UINT32_MAX) & CC_PARTS;
	unsigned sls = number_of(&options, HOST_OPTION "control_map", UINT16_MAX);
	uint64_t key = number_of(&options, "cc_key", UINT64_MAX);
	json_auto_t *table = delays_of(&options, "cc_cct");

	if (!parts && !sls && !json_array_size(table))
		return;
	put_number(&options, "enabled", true);
	convert_switches(&options, parts);
	convert_hosts(&options, sls, table);
	draft_number(draft->secrets, &secrets_section, "cc_key", key);
}
