/* command: one subcommand of the program. A file declares its own with COMMAND(). */
#pragma once

enum exit_status { EXIT_DONE, EXIT_FAULT, EXIT_USAGE };

struct command {
	const char *name, *summary;
	/* argv[0] is "maism NAME", ready for argp_parse(). Returns an exit_status. */
	int (*run)(int argc, char **argv);
};

/* The linker gathers these into one array, which main() searches. */
#define COMMAND(name, function, summary)                                                           \
	static const struct command function##_command = { name, summary, function };              \
	static const struct command *const function##_entry                                        \
		__attribute__((used, section("maism_commands"))) = &function##_command

/* Prints "maism: ..." on standard error, and returns EXIT_FAULT. */
int command_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
