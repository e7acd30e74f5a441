/* models: what a device is, by the IDs in its NodeInfo. */
#pragma once

#include "ib/names.h"

/* Both fall back on the IDs in hex. A managed switch's model has its box too: "Quantum MQM8700". */
struct name node_vendor_name(const struct node *node);
struct name node_model_name(const struct node *node);
