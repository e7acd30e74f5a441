/* readout: the PM's figures and findings, from the daemon's JSON, in a few characters. */
#pragma once

#include <jansson.h>

#include "ib/names.h"

/* "12.5G": decimal multiples, to three digits. */
struct name readout_amount(double amount);
/* An array of names, or an object of counts, joined by commas. Free with g_free(). */
char *readout_list(const json_t *list);
