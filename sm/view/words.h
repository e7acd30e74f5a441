/* words: the ports and cables of sm/core/json.h, named as ib/names.h does. */
#pragma once

#include <jansson.h>

#include "ib/names.h"

/* "leaf1[7]"; or "nothing" for JSON's null. */
struct name words_port(const json_t *port);
/* "leaf1[7] <-> spine2[3]", with that or another arrow. */
struct name words_cable(const json_t *cable, const char *arrow);
