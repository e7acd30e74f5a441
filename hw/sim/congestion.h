/* Congestion control: what its two agents share. Settings are kept and checked, and slow nothing.
 */
#pragma once

#include "hw/sim/model.h"
#include "ib/congestion.h"

enum { OPA_ATTR_SWITCH_CONGESTION_LOG = 0x8c, OPA_ATTR_HFI_CONGESTION_LOG = 0x8f };
enum { SIM_CC_BLOCKS_MAX = 31, SIM_CC_HOST_SIZE_MAX = 198, SIM_CC_KEY_INFO_SIZE = 16 };

/* Of one end port, as TABLE_CONGESTION. */
struct sim_congestion {
	uint8_t key_info[SIM_CC_KEY_INFO_SIZE];
	uint8_t switch_setting[CC_SWITCH_SIZE];
	uint8_t host_setting[SIM_CC_HOST_SIZE_MAX];
	uint16_t last_step;
	uint8_t *steps, *ports; /* these point into `rest` */
	uint8_t rest[];
};

struct sim_congestion *sim_congestion_of(const struct sma_request *request);
/* The size of the end port's delay table. Without one, it has no setting of a host either. */
unsigned sim_congestion_blocks(const struct sma_request *request);
uint16_t sim_congestion_refuse_kind(struct sma_request *request);

/* For a request whose size and modifier have been checked. They return a status. */
sma_handler sim_congestion_info, sim_congestion_switch_setting, sim_congestion_host_setting;
uint16_t sim_congestion_table(struct sma_request *request, unsigned first, unsigned count);
uint16_t sim_congestion_ports(struct sma_request *request, unsigned first, unsigned count);
/* An empty one. */
uint16_t sim_congestion_log(struct sma_request *request, size_t size);

/* congestion_ib.c: InfiniBand's management class. */
void sim_congestion_receive(struct sim *sim, struct mad_packet *packet);
/* congestion_opa.c: any of Omni-Path's attributes. */
sma_handler sim_opa_congestion;
