/* One Check program a file: end it with SUITE("name", first_test, second_test, ...). */
#pragma once

#include <check.h>
#include <stddef.h>

int suite_run(const char *name, const TTest *const *tests, size_t count);

#define SUITE(name, ...)                                                                           \
	int main(void)                                                                             \
	{                                                                                          \
		const TTest *const tests[] = { __VA_ARGS__ };                                      \
		return suite_run(name, tests, sizeof(tests) / sizeof(tests[0]));                   \
	}

#define ck_assert_contains(text, part)                                                             \
	ck_assert_msg(strstr(text, part), "\"%s\" does not hold \"%s\"", text, part)
