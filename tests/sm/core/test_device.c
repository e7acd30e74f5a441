#include <glib.h>

#include "ib/base/shared.h"
#include "sm/core/device.h"
#include "tests/support/suite.h"

enum { ATTRIBUTES = 3, PORTS = 4, BLOCKS = 3, SIZE = 16 };

/* The byte that each entry is filled with, or 0 if it is not filed. */
struct model {
	uint8_t fill[ATTRIBUTES][PORTS][BLOCKS];
};

static void assert_holds(const struct device *device, const struct model *model, uint32_t seed)
{
	for (unsigned attribute = 0; attribute < ATTRIBUTES; attribute++) {
		struct device_entry entry;
		unsigned at = 0;

		for (unsigned place = 0; place < PORTS * BLOCKS; place++) {
			uint8_t fill = model->fill[attribute][place / BLOCKS][place % BLOCKS];
			const uint8_t *data =
				device_get(device, attribute, place / BLOCKS, place % BLOCKS);

			ck_assert_msg(!data == !fill, "seed %u", seed);
			if (!fill)
				continue;
			ck_assert_msg(device_next(device, attribute, &at, &entry) &&
					      entry.data == data && entry.port == place / BLOCKS &&
					      data[entry.size - 1] == fill,
				      "seed %u", seed);
		}
		ck_assert_msg(!device_next(device, attribute, &at, &entry), "seed %u", seed);
	}
}

START_TEST(changes_never_reach_a_shared_copy)
{
	for (uint32_t seed = 0; seed < 20; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct device *device = NULL, *held = NULL;
		struct model model = { 0 }, held_model = { 0 };

		for (unsigned step = 0; step < 200; step++) {
			unsigned attribute = g_rand_int(random) % ATTRIBUTES,
				 port = g_rand_int(random) % PORTS;
			unsigned block = g_rand_int(random) % BLOCKS,
				 action = g_rand_int(random) % 10;
			uint8_t data[SIZE], fill = 1 + g_rand_int(random) % 3;

			if (action < 6) {
				device_put(&device, attribute, port, block,
					   memset(data, fill, SIZE), SIZE - action % 2);
				model.fill[attribute][port][block] = fill;
			} else if (action < 8) {
				device_forget(&device, attribute, port, block);
				model.fill[attribute][port][block] = 0;
			} else if (action == 8) {
				device_forget_all(&device, attribute, port);
				memset(model.fill[attribute][port], 0, BLOCKS);
			} else {
				shared_release(held);
				held = shared_hold(device);
				held_model = model;
			}
			assert_holds(device, &model, seed);
		}
		assert_holds(held, &held_model, seed);
		shared_release(held);
		shared_release(device);
	}
}
END_TEST

START_TEST(a_map_falls_back_to_the_one_for_any_port)
{
	struct device *device = NULL;

	device_put(&device, 1, DEVICE_ANY_PORT, DEVICE_ANY_PORT, "a", 1);
	device_put(&device, 1, 2, DEVICE_ANY_PORT, "b", 1);
	device_put(&device, 1, 2, 3, "c", 1);
	ck_assert_int_eq(*device_get_map(device, 1, 5, 3), 'a');
	ck_assert_int_eq(*device_get_map(device, 1, 2, 4), 'b');
	ck_assert_int_eq(*device_get_map(device, 1, 2, 3), 'c');
	device_forget_all(&device, 1, DEVICE_ANY_PORT);
	ck_assert_ptr_null(device_get_map(device, 1, 2, 3));
	shared_release(device);
}
END_TEST

SUITE("device", changes_never_reach_a_shared_copy, a_map_falls_back_to_the_one_for_any_port)
