/* The kinds of value that only congestion control has. */
#pragma once

#include "sm/policy/file/values.h"

/* Two of struct number_set, and struct packet_delay. */
extern const struct value_type type_ports, type_sls, type_packet_delay;
