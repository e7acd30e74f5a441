/*
 * detours: the changes that mended some trees, to be tried on the next ones.
 *
 * The trees to switches' own LIDs crowd through a few cables, so one cut can break a thousand of
 * them in the same way. They carry no load, so any sound way round is as good as the best.
 */
#pragma once

#include "sm/route/routers/grow.h"

struct detours;

/* `usable` says by channel where entries may stay. It borrows both; g_free() frees it. */
struct detours *detours_new(const struct graph *graph, const bool *usable);

void detours_note(struct detours *detours, const uint8_t *before, const uint8_t *after);
/*
 * Mends a tree that is whole but for the exits of some `wounded` switches, by a noted detour that
 * moves no working entry. The ranks must not be counting. False, with the tree unchanged, if none
 * suits.
 */
bool detours_repeat(const struct detours *detours, const struct tree *tree, const uint32_t *wounded,
		    uint32_t wounded_count);
