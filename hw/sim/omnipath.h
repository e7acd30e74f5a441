/* What the files of the Omni-Path devices share. */
#pragma once

#include "hw/sim/model.h"
#include "ib/attr_opa.h"

enum { OPA_ARBITRATION_CAP = 16 };

/* Serves one port's element of a request. `request->data` points at that element. */
typedef uint16_t opa_port_handler(struct sma_request *request, port_id port);

/* For `count` elements of `size` bytes, each but the last padded. Returns a status. */
uint16_t sim_opa_check_size(struct sma_request *request, unsigned count, size_t size);
/* Serves the ports that the modifier names. */
uint16_t sim_opa_each_port(struct sma_request *request, size_t size, opa_port_handler *serve);
bool sim_opa_management_allowed(const struct sim *sim, port_id id);

sma_handler sim_opa_port_info, sim_opa_port_state_info, sim_opa_led_info;
void sim_opa_reset_port(struct sim *sim, port_id id);
void sim_opa_link_changed(struct sim *sim, port_id id);
