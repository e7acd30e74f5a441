/* Loads a twin's file, starts the simulator from it, and has the doctor examine and disguise that.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "hw/sim/twin.h"
#include "tests/support/examination.h"

/* Beyond this the loader is still tried, but an examination would take too long. */
enum { PORTS_MAX = 64 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_out(const struct twin *twin)
{
	struct testbed bed = { .fabric = twin->fabric, .daemons = g_ptr_array_new() };
	unsigned lacking;

	mai_init();
	bed.sim =
		sim_new_twin(twin, &(struct sim_options){ .ipoib = true, .watch = true }, &lacking);
	for (port_id port = 0; port < twin->fabric->port_count; port++)
		if (port_is_addressable(twin->fabric, port))
			g_free(sim_send_packet(bed.sim,
					       &(struct sim_packet){ .from = port,
								     .to = port % 4 ?: MLID_FIRST,
								     .pkey = PKEY_DEFAULT })
				       .receivers);
	sim_has_credit_loop(bed.sim, NULL);
	json_decref(examine(&bed, NULL));
	shared_release(sim_routes(bed.sim));
	sim_free(bed.sim);
	g_ptr_array_unref(bed.daemons);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("twin", 0);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	struct twin *twin;

	g_assert(write(fd, data, size) == (ssize_t)size);
	if (twin_is_file(path) && !twin_load(path, &twin, NULL)) {
		if (twin->fabric->port_count <= PORTS_MAX)
			try_out(twin);
		twin_disguise(twin);
		twin_free(twin);
	}
	close(fd);
	return 0;
}
