/* readout: the PM's figures and findings, from the daemon's JSON, in a few characters for people.
 */
#pragma once

#include <jansson.h>

#include "ib/names.h"

/* "12.5G": decimal multiples, to three digits. */
struct name readout_amount(double amount);
/* "leaf1[7]" for a port as json_port() gives it, and "-" for null. */
struct name readout_port(const json_t *port);
/* An array of names, or an object of counts, joined by commas. Free with g_free(). */
char *readout_list(const json_t *list);
