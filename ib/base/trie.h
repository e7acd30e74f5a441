/*
 * trie: shared objects by number. A change copies only the few nodes on its way, so snapshots share
 * the rest, and two versions are compared at the cost of what differs.
 *
 * NULL is an empty trie. Hold and release one with shared_hold() and shared_release().
 */
#pragma once

#include <stdint.h>

struct trie;

const void *trie_find(const struct trie *trie, uint64_t key);
/* Takes a reference of its own to `object`. NULL removes the key. */
void trie_put(struct trie **trie, uint64_t key, const void *object);

/* Either object may be NULL. */
typedef void trie_visitor(void *context, uint64_t key, const void *before, const void *after);

/* Visits each key whose object is not the very same in both. With a NULL `before`, that is all. */
void trie_compare(const struct trie *before, const struct trie *after, trie_visitor *visit,
		  void *context);
