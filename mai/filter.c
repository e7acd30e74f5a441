/*
 * Filters: making, finding and matching them.
 *
 * Every filter is in a hash table. One that names a whole TID is hashed by that alone, so a reply
 * finds it however many there are. The others, which are few, are also on a list that each MAD
 * scans.
 */
#include <string.h>

#include "mai/state.h"

enum { KNOWN_FLAGS = VFILTER_ABSORB | VFILTER_PURGE | VFILTER_ONCE };

_Static_assert(sizeof(Mad_t) == 3 * sizeof(uint64_t), "a header is three words, with no padding");

static uint64_t word_of(const Mad_t *header, unsigned index)
{
	uint64_t word;

	memcpy(&word, (const uint8_t *)header + index * sizeof(word), sizeof(word));
	return word;
}

static bool same_under(const Mad_t *a, const Mad_t *b, const Mad_t *mask)
{
	return !((word_of(a, 0) ^ word_of(b, 0)) & word_of(mask, 0)) &&
	       !((word_of(a, 1) ^ word_of(b, 1)) & word_of(mask, 1)) &&
	       !((word_of(a, 2) ^ word_of(b, 2)) & word_of(mask, 2));
}

static void apply_mask(Mad_t *header, const Mad_t *mask)
{
	const uint64_t words[] = { word_of(header, 0) & word_of(mask, 0),
				   word_of(header, 1) & word_of(mask, 1),
				   word_of(header, 2) & word_of(mask, 2) };

	memcpy(header, words, sizeof(words));
}

static bool same_header(const Mad_t *a, const Mad_t *b)
{
	return !memcmp(a, b, sizeof(*a));
}

static bool names_tid(const Filter_t *spec)
{
	return spec->mask.tid == UINT32_MAX;
}

static struct filter_list *bucket_of_tid(uint64_t tid)
{
	/* Consecutive TIDs get consecutive buckets, and the upper bits still count. */
	return &mai_instance.buckets[((uint32_t)tid + (uint32_t)tid / FILTER_BUCKETS * 41) %
				     FILTER_BUCKETS];
}

static struct filter_list *bucket_of(const Filter_t *spec)
{
	const Mad_t *value = &spec->value;

	if (names_tid(spec))
		return bucket_of_tid(value->tid);
	return bucket_of_tid(value->mclass * 4099 + value->method * 257 + value->aid * 31 +
			     value->amod + value->tid);
}

static bool agree(int wanted, int actual)
{
	return wanted == MAI_FILTER_ANY || wanted == actual;
}

static bool type_agrees(int wanted, int actual)
{
	return actual == MAI_TYPE_ERROR ? wanted == actual : agree(wanted, actual);
}

static bool header_matches(const Filter_t *spec, const Mai_t *mad)
{
	return type_agrees(spec->type, mad->type) &&
	       same_under(&mad->base, &spec->value, &spec->mask) && agree(spec->dev, mad->dev) &&
	       agree(spec->port, mad->port) && agree(spec->qp, mad->qp);
}

static bool callback_accepts(const Filter_t *spec, const Mai_t *envelope, const void *data,
			     bool *refused)
{
	bool accepted;
	Mai_t mad;

	memcpy(&mad, envelope, ENVELOPE_SIZE);
	memcpy(mad.data, data, envelope->datasize);
	memset(mad.data + mad.datasize, 0, sizeof(mad.data) - mad.datasize);
	accepted = !spec->mai_filter_check_packet(&mad);
	*refused |= mad.type == MAI_TYPE_DROP;
	return accepted;
}

static bool matches(const Filter_t *spec, const Mai_t *envelope, const void *data, bool *refused)
{
	return header_matches(spec, envelope) &&
	       (!spec->mai_filter_check_packet || callback_accepts(spec, envelope, data, refused));
}

struct filter *filters_matching(Mai_t *envelope, const void *data)
{
	struct filter *filter, *found = NULL;
	bool refused = false;

	LIST_FOREACH(filter, bucket_of_tid(envelope->base.tid), in_bucket)
	if (names_tid(&filter->spec) && matches(&filter->spec, envelope, data, &refused)) {
		filter->next = found;
		found = filter;
	}
	LIST_FOREACH(filter, &mai_instance.scanned, in_scanned)
	if (matches(&filter->spec, envelope, data, &refused)) {
		filter->next = found;
		found = filter;
	}
	if (refused)
		envelope->type = MAI_TYPE_DROP;
	return found;
}

static void filter_free(struct filter *filter)
{
	mai_instance.filter_instances -= filter->spec.refcnt;
	LIST_REMOVE(filter, in_bucket);
	LIST_REMOVE(filter, in_channel);
	if (!names_tid(&filter->spec))
		LIST_REMOVE(filter, in_scanned);
	filter->spec.handle = 0;
	filter->next = mai_instance.free_filters;
	mai_instance.free_filters = filter;
}

void filter_release(struct filter *filter)
{
	mai_instance.filter_instances--;
	if (!--filter->spec.refcnt)
		filter_free(filter);
}

void filters_clear(struct channel *channel)
{
	while (!LIST_EMPTY(&channel->filters))
		filter_free(LIST_FIRST(&channel->filters));
}

static bool in_range(int value, int max)
{
	return value >= MAI_FILTER_ANY && value <= max;
}

/* Fills in from the channel what `given` leaves out. False if it could never match. */
static bool complete(const struct channel *channel, const Filter_t *given, uint32_t flags,
		     Filter_t *spec)
{
	*spec = (Filter_t){
		.type = given->active & MAI_ACT_TYPE ? given->type : MAI_TYPE_ANY,
		.dev = given->active & MAI_ACT_DEV ? given->dev : channel->binding.dev,
		.port = given->active & MAI_ACT_PORT ? given->port : channel->binding.port,
		.qp = given->active & MAI_ACT_QP ? given->qp : channel->binding.qp,
		.flags = flags,
		.mai_filter_check_packet = given->mai_filter_check_packet,
	};
	if (given->active & MAI_ACT_FMASK) {
		spec->mask = given->mask;
		spec->mask.tid = MAI_MASK_TID(given->mask.tid);
		spec->value = given->value;
		apply_mask(&spec->value, &spec->mask);
	}
	if (given->active & MAI_ACT_FNAME)
		memcpy(spec->fname, given->fname, strnlen(given->fname, MAI_FNAME_LEN));
	if (spec->type != MAI_TYPE_ANY && spec->type != MAI_TYPE_EXTERNAL &&
	    spec->type != MAI_TYPE_INTERNAL && spec->type != MAI_TYPE_ERROR &&
	    spec->type != MAI_TYPE_DROP)
		return false;
	return !(flags & ~KNOWN_FLAGS) && in_range(spec->dev, MAI_MAX_DEV) &&
	       in_range(spec->port, MAI_MAX_PORT) && in_range(spec->qp, MAI_GSI_QP);
}

static bool equal(const Filter_t *a, const Filter_t *b)
{
	return same_header(&a->value, &b->value) && same_header(&a->mask, &b->mask) &&
	       a->type == b->type && a->dev == b->dev && a->port == b->port && a->qp == b->qp &&
	       a->flags == b->flags && a->mai_filter_check_packet == b->mai_filter_check_packet &&
	       !strcmp(a->fname, b->fname);
}

static struct filter *find_equal(const struct channel *channel, const Filter_t *spec)
{
	struct filter *filter;

	LIST_FOREACH(filter, bucket_of(spec), in_bucket)
	if (filter->channel == channel && equal(&filter->spec, spec))
		break;
	return filter;
}

static bool either_agrees(int a, int b)
{
	return agree(a, b) || agree(b, a);
}

static bool overlap(const Filter_t *a, const Filter_t *b)
{
	Mad_t both = a->mask;

	apply_mask(&both, &b->mask);
	return same_under(&a->value, &b->value, &both) &&
	       (type_agrees(a->type, b->type) || type_agrees(b->type, a->type)) &&
	       either_agrees(a->dev, b->dev) && either_agrees(a->port, b->port) &&
	       either_agrees(a->qp, b->qp);
}

static wake_set announce_takeover(const struct filter *absorber)
{
	const struct binding *binding = &absorber->channel->binding;
	Mai_t notice = {
		.active = MAI_ACT_TYPE | MAI_ACT_BASE | MAI_ACT_DEV | MAI_ACT_PORT | MAI_ACT_QP |
			  MAI_ACT_DATASIZE | MAI_ACT_TSTAMP,
		.type = MAI_TYPE_TAKEOVER,
		.dev = binding->dev,
		.port = binding->port,
		.qp = binding->qp,
		.base = absorber->spec.value,
		.intime = port_now(binding->hw),
	};
	wake_set sleepers = 0;

	for (unsigned i = 0; i < MAI_MAX_CHANNELS; i++) {
		struct channel *channel = &mai_instance.channels[i];
		struct filter *filter;

		if (channel == absorber->channel)
			continue;
		LIST_FOREACH(filter, &channel->filters, in_channel)
		if (overlap(&filter->spec, &absorber->spec)) {
			sleepers |= channel_offer(channel, &notice, notice.data);
			break;
		}
	}
	return sleepers;
}

static struct filter *filter_new(struct channel *channel, const Filter_t *spec)
{
	struct filter *filter = mai_instance.free_filters;

	if (filter)
		mai_instance.free_filters = filter->next;
	else
		filter = &mai_instance.filters[mai_instance.filters_ever_used++];
	filter->spec = *spec;
	filter->spec.handle = ++mai_instance.serial * FILTERS_MAX + (filter - mai_instance.filters);
	filter->channel = channel;
	LIST_INSERT_HEAD(bucket_of(spec), filter, in_bucket);
	LIST_INSERT_HEAD(&channel->filters, filter, in_channel);
	if (!names_tid(spec))
		LIST_INSERT_HEAD(&mai_instance.scanned, filter, in_scanned);
	return filter;
}

/* Takes mai.dispatch, unless it fails. */
static Status_t lock_and_complete(IBhandle_t fd, const Filter_t *given, uint32_t flags,
				  struct channel **channel, Filter_t *spec)
{
	Status_t status = given ? dispatch_lock(fd, channel) : VSTATUS_ILLPARM;

	if (status || complete(*channel, given, flags, spec))
		return status;
	pthread_mutex_unlock(&mai_instance.dispatch);
	return VSTATUS_ILLPARM;
}

Status_t mai_filter_hcreate(IBhandle_t fd, const Filter_t *filter, uint32_t flags, IBhandle_t *fh)
{
	struct channel *channel;
	struct filter *made;
	wake_set sleepers = 0;
	Filter_t spec;
	Status_t status = lock_and_complete(fd, filter, flags, &channel, &spec);

	if (status)
		return status;
	if (mai_instance.filter_instances == FILTERS_MAX) {
		pthread_mutex_unlock(&mai_instance.dispatch);
		return VSTATUS_NORESOURCE;
	}
	made = find_equal(channel, &spec);
	if (!made) {
		made = filter_new(channel, &spec);
		if (flags & VFILTER_ABSORB)
			sleepers = announce_takeover(made);
	}
	made->spec.refcnt++;
	mai_instance.filter_instances++;
	if (fh)
		*fh = made->spec.handle;
	pthread_mutex_unlock(&mai_instance.dispatch);
	wake_sleepers(sleepers);
	return VSTATUS_OK;
}

Status_t mai_filter_create(IBhandle_t fd, const Filter_t *filter, uint32_t flags)
{
	return mai_filter_hcreate(fd, filter, flags, NULL);
}

static bool queued_for(const Filter_t *spec, const Mai_t *mad)
{
	Filter_t any_type = *spec;
	bool refused = false;

	/* A callback may have changed the type since it matched. */
	if (mad->type == MAI_TYPE_DROP)
		any_type.type = MAI_TYPE_ANY;
	return mad->type != MAI_TYPE_TAKEOVER && matches(&any_type, mad, mad->data, &refused);
}

static bool queued_for_it_alone(const Mai_t *mad, void *leaving)
{
	const struct filter *going = leaving, *filter;

	if (!queued_for(&going->spec, mad))
		return false;
	LIST_FOREACH(filter, &going->channel->filters, in_channel)
	if (filter != going && queued_for(&filter->spec, mad))
		return false;
	return true;
}

static Status_t delete_and_unlock(struct filter *filter)
{
	if (filter && filter->spec.refcnt == 1 && filter->spec.flags & VFILTER_PURGE)
		channel_purge(filter->channel, queued_for_it_alone, filter);
	if (filter)
		filter_release(filter);
	pthread_mutex_unlock(&mai_instance.dispatch);
	return filter ? VSTATUS_OK : VSTATUS_NOT_FOUND;
}

Status_t mai_filter_delete(IBhandle_t fd, const Filter_t *filter, uint32_t flags)
{
	struct channel *channel;
	Filter_t spec;
	Status_t status = lock_and_complete(fd, filter, flags, &channel, &spec);

	return status ? status : delete_and_unlock(find_equal(channel, &spec));
}

Status_t mai_filter_hdelete(IBhandle_t fd, IBhandle_t fh)
{
	struct filter *filter = &mai_instance.filters[(uintptr_t)fh % FILTERS_MAX];
	struct channel *channel;
	Status_t status = dispatch_lock(fd, &channel);

	if (status)
		return status;
	if (!fh || filter->spec.handle != fh || filter->channel != channel)
		filter = NULL;
	return delete_and_unlock(filter);
}

Status_t mai_filter_handle(IBhandle_t fd, const Filter_t *filter, uint32_t flags, IBhandle_t *fh)
{
	struct channel *channel;
	struct filter *found;
	Filter_t spec;
	Status_t status =
		fh ? lock_and_complete(fd, filter, flags, &channel, &spec) : VSTATUS_ILLPARM;

	if (status)
		return status;
	found = find_equal(channel, &spec);
	if (found)
		*fh = found->spec.handle;
	pthread_mutex_unlock(&mai_instance.dispatch);
	return found ? VSTATUS_OK : VSTATUS_NOT_FOUND;
}

unsigned mai_get_max_filters(void)
{
	return FILTERS_MAX;
}
