/*
 * pa: Omni-Path's performance administration, which opapaquery, opatop and opareport ask.
 *
 * It runs on the PM's thread and answers from the PM's readings, only as master and only to hosts
 * that hold the full management P_Key. It never touches a device.
 */
#pragma once

#include "sm/core/task.h"
#include "sm/pm/readings.h"

struct pa;

/* Opens a channel of its own. */
struct pa *pa_new(struct task *task, struct subnet *subnet, struct error *err);
void pa_free(struct pa *pa);

void pa_add_image(struct pa *pa, const struct readings *readings);
void pa_forget_images(struct pa *pa);
/* Answers a few requests. Returns 0 if more may be waiting, or else NEVER. */
uint64_t pa_step(struct pa *pa, uint64_t now);
