/* Omni-Path's congestion attributes. */
#include "hw/sim/congestion.h"
#include "hw/sim/omnipath.h"

enum { SWITCH_LOG_SIZE = 1576, HFI_LOG_SIZE = 1548 };

static uint16_t serve_log(struct sma_request *request, bool is_there, size_t size)
{
	if (!is_there)
		return sim_congestion_refuse_kind(request);
	return sim_opa_check_size(request, 1, size) ?: sim_congestion_log(request, size);
}

static uint16_t serve_whole(struct sma_request *request)
{
	switch (request->attribute) {
	case OPA_ATTR_CONGESTION_INFO:
		return sim_opa_check_size(request, 1, CC_INFO_SIZE) ?: sim_congestion_info(request);
	case OPA_ATTR_SWITCH_CONGESTION_SETTING:
		return sim_opa_check_size(request, 1, CC_SWITCH_SIZE) ?:
			       sim_congestion_switch_setting(request);
	case OPA_ATTR_HFI_CONGESTION_SETTING:
		return sim_opa_check_size(request, 1, OPA_HFI_CONGESTION_SETTING_SIZE) ?:
			       sim_congestion_host_setting(request);
	case OPA_ATTR_SWITCH_CONGESTION_LOG:
		return serve_log(request, on_switch(request->sim, request->end), SWITCH_LOG_SIZE);
	default:
		return serve_log(request, sim_congestion_blocks(request), HFI_LOG_SIZE);
	}
}

uint16_t sim_opa_congestion(struct sma_request *request)
{
	unsigned count = request->modifier >> OPA_COUNT_SHIFT, first = request->modifier & 0xff;
	size_t first_step = congestion_layout(DIALECT_OMNIPATH)->first_step;

	request->sim->stats.congestion_requests += !request->peek;
	request->sim->stats.congestion_sets += request->set;
	if (device_of(request->sim, request->end)->lacks_congestion_control)
		return sim_sma_refuse(request, SIM_REFUSED_UNSUPPORTED,
				      "the device has no congestion control");
	if (request->attribute == OPA_ATTR_HFI_CONGESTION_TABLE)
		return sim_opa_check_size(request, !!count, first_step + count * CC_BLOCK_SIZE) ?:
			       sim_congestion_table(request, first, count);
	if (request->attribute == OPA_ATTR_SWITCH_PORT_CONGESTION_SETTING)
		return sim_opa_check_size(request, !!count, count * CC_PORT_SIZE) ?:
			       sim_congestion_ports(request, first, count);
	if (request->modifier)
		return sim_sma_refuse(request, SIM_REFUSED_MODIFIER, "it takes no modifier");
	return serve_whole(request);
}
