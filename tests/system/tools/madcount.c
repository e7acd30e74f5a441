/* A preload library that counts what a program gives to umad_send(), in the file $MADCOUNT. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sm.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { ATTRIBUTES = 256 };

/* rig.py reads this. Times are nanoseconds on the monotonic clock. */
static struct tally {
	_Atomic uint64_t mads, smps, last_smp, longest_pause, last_table_write;
	_Atomic uint64_t by_class[256], sets[ATTRIBUTES];
} * tally;

static typeof(umad_send) *real_send;

__attribute__((constructor)) static void map_tally(void)
{
	int fd = open(getenv("MADCOUNT") ?: "", O_RDWR);

	if (fd < 0 || ftruncate(fd, sizeof(*tally)))
		err(2, "$MADCOUNT");
	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (tally == MAP_FAILED)
		err(2, "$MADCOUNT");
	close(fd);
	real_send = dlsym(RTLD_NEXT, "umad_send");
}

static void count_smp(const struct umad_hdr *header)
{
	unsigned attribute = be16toh(header->attr_id);
	struct timespec clock;

	clock_gettime(CLOCK_MONOTONIC, &clock);

	uint64_t now = clock.tv_sec * UINT64_C(1000000000) + clock.tv_nsec;
	uint64_t before = atomic_exchange(&tally->last_smp, now);

	tally->smps++;
	if (before && now > before + tally->longest_pause)
		tally->longest_pause = now - before;
	if (header->method != UMAD_METHOD_SET || attribute >= ATTRIBUTES)
		return;
	tally->sets[attribute]++;
	if (attribute == UMAD_SM_ATTR_LINEAR_FT)
		tally->last_table_write = now;
}

int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
	const struct umad_hdr *header = umad_get_mad(umad);

	tally->mads++;
	tally->by_class[header->mgmt_class]++;
	if (header->mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED ||
	    header->mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		count_smp(header);
	return real_send(portid, agentid, umad, length, timeout_ms, retries);
}
