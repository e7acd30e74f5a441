#include "sm/core/receipts.h"

#include "sm/core/copies.h"
#include "sm/core/json.h"

#define DISK_PATIENCE SECONDS(5)

static const uint64_t copy_patience[LANE_COUNT] = {
	[LANE_ORDERS] = SECONDS(5),
	[LANE_POLICY] = SECONDS(25),
};

struct receipt {
	struct control_call *call;
	json_t *result;
	enum ledger_lane lane;
	uint64_t sequence, since;
};

struct receipts {
	struct subnet *subnet;
	GArray *waiting;
};

struct receipts *receipts_new(struct subnet *subnet)
{
	struct receipts receipts = { subnet, g_array_new(false, false, sizeof(struct receipt)) };

	return g_memdup2(&receipts, sizeof(receipts));
}

void receipts_free(struct receipts *receipts)
{
	receipts_step(receipts, NEVER);
	g_array_unref(receipts->waiting);
	g_free(receipts);
}

void receipts_add(struct receipts *receipts, struct control_call *call, json_t *result,
		  enum ledger_lane lane, uint64_t now)
{
	struct receipt receipt = { call, result, lane, ledger_head(receipts->subnet->ledger, lane),
				   now };

	g_array_append_val(receipts->waiting, receipt);
}

static void name_those_lacking(struct subnet *subnet, const struct receipt *receipt)
{
	json_auto_t *lacking = json_array();
	g_autoptr(GString) names = g_string_new(NULL);

	copies_have(subnet, receipt->lane, receipt->sequence, lacking);
	for (size_t i = 0; i < json_array_size(lacking); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "",
				       json_text_at(json_array_get(lacking, i), "name"));
	if (names->len)
		json_object_update_new(
			receipt->result,
			json_pack("{sO so}", "lacking", lacking, "note",
				  json_sprintf("the change has not reached %s. It is copied when "
					       "that is back in step; see `maism status`",
					       names->str)));
}

static void answer(struct subnet *subnet, const struct receipt *receipt)
{
	if (!ledger_is_stored(subnet->ledger, receipt->sequence))
		json_object_update_new(receipt->result,
				       json_pack("{sb ss}", "complete", false, "warning",
						 "the change is not on disk, and a restart would "
						 "lose it; `maism status` says why"));
	name_those_lacking(subnet, receipt);
	control_reply(receipt->call, receipt->result);
}

static uint64_t due(struct subnet *subnet, const struct receipt *receipt)
{
	if (!copies_have(subnet, receipt->lane, receipt->sequence, NULL))
		return receipt->since + copy_patience[receipt->lane];
	return ledger_is_stored(subnet->ledger, receipt->sequence) ? 0 :
								     receipt->since + DISK_PATIENCE;
}

uint64_t receipts_step(struct receipts *receipts, uint64_t now)
{
	uint64_t next = NEVER;

	for (unsigned i = receipts->waiting->len; i--;) {
		const struct receipt *receipt =
			&g_array_index(receipts->waiting, struct receipt, i);
		uint64_t time = due(receipts->subnet, receipt);

		if (time > now) {
			next = MIN(next, time);
			continue;
		}
		answer(receipts->subnet, receipt);
		g_array_remove_index(receipts->waiting, i);
	}
	return next;
}
