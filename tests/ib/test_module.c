#include <glib.h>
#include <math.h>

#include "ib/module.h"
#include "sm/view/csv.h"
#include "tests/support/suite.h"

/* The whole memory, by address. */
static struct module read_all(const uint8_t *memory)
{
	const uint8_t *upper = memory + MODULE_PAGE_SIZE;
	struct module module = module_identify(upper);
	struct module_span span;

	for (unsigned index = 0; (span = module_monitors(upper, index)).length; index++)
		module_take_monitors(&module, upper, index, memory + span.address);
	return module;
}

START_TEST(a_frosty_module_with_hostile_text_is_read)
{
	uint8_t memory[256] = { [22] = 0xfb, [23] = 0x80,  [40] = 0x27, [41] = 0x10,
				[50] = 1,    [128] = 0x11, [146] = 30 };

	g_strlcpy((char *)memory + 196, " \033[2J\xff 1       ", 17);

	struct module module = read_all(memory);

	ck_assert_str_eq(module.serial, "?[2J? 1");
	ck_assert(module.temperature == -4.5F && module.length == 30 &&
		  module.medium == MEDIUM_OPTICAL);
	ck_assert(module.rx_lanes == 4 && module.rx_power[3] == 10000 && !module.tx_lanes);
	/* With an MPO socket, that byte is how far its light would go. */
	memory[130] = 0x0c;
	ck_assert(read_all(memory).length == 0);
	memory[130] = 0x23;
	ck_assert(read_all(memory).length == 30);
	memory[147] = 0xa0;
	ck_assert(isnan(read_all(memory).temperature) && !read_all(memory).rx_lanes);
	memory[128] = 0x03;
	ck_assert(!*read_all(memory).serial && !module_form(memory + 128));
}
END_TEST

START_TEST(cmis_has_its_lengths_in_tenths_and_its_powers_on_another_page)
{
	uint8_t memory[0x13 * 128] = {
		[14] = 50, [128] = 0x18, [166] = 'S', [202] = 15, [0x11 * 128 + 201] = 7
	};
	struct module module = read_all(memory);

	ck_assert(module.length == 1.5F && module.temperature == 50 && *module.serial == 'S');
	ck_assert(module.rx_lanes == 8 && module.rx_power[7] == 7);
}
END_TEST

START_TEST(a_spreadsheet_keeps_text_as_text)
{
	static const char *const cases[][2] = {
		{ "MT2041VS0123", "\"MT2041VS0123\"" },
		{ "0x0002c9", "\"0x0002c9\"" },
		{ "", "" },
		{ " =cmd(\"x\")", "\"' =cmd(\"\"x\"\")\"" },
		{ "@a", "\"'@a\"" },
		{ "a;-b", "\"a;'-b\"" },
		{ "00123", "\"'00123\"" },
		{ "12E345", "\"'12E345\"" },
		{ "20.39.1002", "\"'20.39.1002\"" },
		{ "SEP2", "\"'SEP2\"" },
		{ "true", "\"'true\"" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GString) text = g_string_new(NULL);
		struct csv *csv = csv_new(text);

		csv_text(csv, cases[i][0]);
		csv_free(csv);
		ck_assert_str_eq(text->str, cases[i][1]);
	}
}
END_TEST

SUITE("module", a_frosty_module_with_hostile_text_is_read,
      cmis_has_its_lengths_in_tenths_and_its_powers_on_another_page,
      a_spreadsheet_keeps_text_as_text)
