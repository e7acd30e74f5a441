#include <argp.h>
#include <glib.h>
#include <locale.h>
#include <stdlib.h>

#include "sm/cli/command.h"

extern const struct command *const __start_maism_commands[] __attribute__((weak));
extern const struct command *const __stop_maism_commands[] __attribute__((weak));

int command_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);

	va_end(args);
	fprintf(stderr, "maism: %s\n", text);
	return EXIT_FAULT;
}

static int by_name(const void *a, const void *b)
{
	return strcmp((*(const struct command *const *)a)->name,
		      (*(const struct command *const *)b)->name);
}

static void print_usage(FILE *out)
{
	size_t count = __stop_maism_commands - __start_maism_commands;
	g_autofree const struct command **sorted =
		g_memdup2(__start_maism_commands, count * sizeof(*sorted));

	qsort(sorted, count, sizeof(*sorted), by_name);
	fputs("Usage: maism COMMAND [OPTION...]\n"
	      "A subnet manager for InfiniBand and Omni-Path.\n\n",
	      out);
	for (size_t i = 0; i < count; i++)
		fprintf(out, "  %-10s %s\n", sorted[i]->name, sorted[i]->summary);
	fputs("\n`maism COMMAND --help` describes one. `maism demo` needs no hardware.\n", out);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (argc == 3 && strcmp(argv[1], "help") == 0) {
		argv[1] = argv[2];
		argv[2] = (char *)"--help";
	}
	if (g_strv_contains((const char *[]){ "--help", "-h", "-?", "help", NULL }, argv[1])) {
		print_usage(stdout);
		return EXIT_DONE;
	}
	if (g_strv_contains((const char *[]){ "--version", "-V", NULL }, argv[1])) {
		puts("maism " MAISM_VERSION);
		return EXIT_DONE;
	}
	for (const struct command *const *at = __start_maism_commands; at < __stop_maism_commands;
	     at++) {
		if (strcmp((*at)->name, argv[1]) != 0)
			continue;
		g_autofree char *title = g_strconcat("maism ", argv[1], NULL);

		argv[1] = title;
		return (*at)->run(argc - 1, argv + 1);
	}
	command_fail("there is no command \"%s\"; `maism --help` lists them", argv[1]);
	return EXIT_USAGE;
}

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "");
	argp_err_exit_status = EXIT_USAGE;

	int status = dispatch(argc, argv);

	if (fflush(stdout) || ferror(stdout))
		return command_fail("the output is incomplete: standard output refused a write");
	return status;
}
