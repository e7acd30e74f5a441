/* port_control: an operator's orders to disable, enable or reset a link. A disabled one stays so
 * through reboots. */
#pragma once

#include "sm/sweep/state.h"

enum port_order_kind { ORDER_DISABLE, ORDER_ENABLE, ORDER_RESET };

GArray *port_orders_new(void);
void port_control_load(struct sweep *sweep);

/* `port` is either end of the cable. It becomes the switch port that will be acted on. */
int port_control_order(struct sweep *sweep, port_id *port, enum port_order_kind kind,
		       struct error *err);
/* The phase. It only starts its requests. */
bool port_control_apply(struct sweep *sweep);
/* Appends an object for each disabled port. */
void port_control_describe(const struct sweep *sweep, json_t *held);
