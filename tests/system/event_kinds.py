"""The kinds of event and problem that the daemon's source can emit."""
import re

from system.rig import ROOT

KIND = r'"([a-z_]+)"'
TABLE_ROW = KIND + r", SEVERITY_"
KIND_OF = r'kind_of\(const[^}]*? \? "(\w+)" : "(\w+)"'

# Files that pass the journal a kind which is no constant: its prefix, and where they get the rest.
COMPUTED = {
    "sm/pm/draining.c": ("", r"tell\(round, sick, " + KIND),
    "sm/pm/problems.c": ("port_", r"\[FINDING_\w+\] = " + KIND, "sm/core/readings.c"),
    "sm/sweep/commands.c": ("operator_",
                            rf'confirm\([^;]*{KIND}\)|\[ORDER_\w+\] = {{ "\w+", {KIND}'),
    "sm/sweep/departures.c": ("", TABLE_ROW),
    "sm/sweep/discover/absences.c": ("", KIND_OF),
    "sm/sweep/discover/quarantine.c": ("", KIND_OF),
    "sm/sweep/model/problems.c": ("", TABLE_ROW),
    "sm/sweep/virtual/troubles.c": ("", TABLE_ROW),
}

# The kind follows the severity, or the journal itself in a call that takes no severity.
CALL = re.compile(r"\bjournal_(?:(?:event|open_problem)(?:_at)?\([^;]*?(?:SEVERITY_\w+|severity)"
                  r"|audit\([^,]*),\s*([^,]+),")


def matches(pattern, text):
    return {name for found in re.finditer(pattern, text) for name in found.groups() if name}


def constant(name, *texts):
    definition = rf"(?:#define {re.escape(name)}|char {re.escape(name)}\[\] =) {KIND}"
    return next(filter(None, (matches(definition, text) for text in texts)), None)


def computed(source, prefix, pattern, table=None):
    return {prefix + name for name in matches(pattern, (ROOT / (table or source)).read_text())}


def kinds_in_source():
    journal = ROOT / "sm/core/journal.c"
    headers = "".join(path.read_text() for path in ROOT.glob("sm/**/*.h"))
    kinds = matches(KIND + r", \.text =", journal.read_text())
    for path in set(ROOT.glob("sm/**/*.c")) - {journal}:
        text, source = path.read_text(), str(path.relative_to(ROOT))
        arguments = CALL.findall(text)
        assert len(arguments) == len(re.findall(r"\bjournal_(event|open_problem|audit)", text)), (
            f"{source} has a call whose kind CALL does not find")
        for argument in arguments:
            found = matches(KIND, argument) or constant(argument, text, headers)
            if not found and source in COMPUTED:
                found = computed(source, *COMPUTED[source])
            assert found, f"{source} computes the kind `{argument}`: say how, in COMPUTED"
            kinds |= found
    return kinds
