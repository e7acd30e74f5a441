/*
 * scrape: the ports' metrics from one poll, a piece at a time, since a large fabric's come to over
 * 100 MB. It reads only what is published, so any thread may run one.
 */
#pragma once

#include "sm/core/metrics.h"
#include "sm/core/subnet.h"

struct scrape;

struct scrape *scrape_new(struct subnet *subnet);
void scrape_free(struct scrape *scrape);
/* Appends whole lines until `text` holds `size` bytes. False when there are no more to come. */
bool scrape_write(struct scrape *scrape, GString *text, size_t size);
/* How far it has got, which is 0 only at the start, and a way to go on from there. */
uint64_t scrape_place(const struct scrape *scrape);
void scrape_seek(struct scrape *scrape, uint64_t place);
