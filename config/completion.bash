# Bash completion for maism. It asks the program's own --help, so it knows every command.

_maism()
{
	local current=${COMP_WORDS[COMP_CWORD]} program=${COMP_WORDS[0]} command=() words=
	local name=${COMP_WORDS[1]} inner

	if ((COMP_CWORD == 1)); then
		words=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z]\+\) .*/\1/p')
	else
		command=("$program" "$name")
		inner=$("${command[@]}" --help 2>/dev/null |
			sed -En "s/^(Usage:|  or: ) maism $name (\[OPTION\.\.\.\] )?([a-z][a-z|-]*).*/\3/p" |
			tr '|' '\n')
		if [[ -n $inner ]] && grep -qxF -- "${COMP_WORDS[2]}" <<<"$inner" && ((COMP_CWORD > 2)); then
			command+=("${COMP_WORDS[2]}")
		elif ((COMP_CWORD == 2)); then
			words=$inner
		fi
		if [[ $current == -* ]]; then
			words=$("${command[@]}" --help 2>/dev/null |
				sed -En 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p')
		fi
	fi
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _maism maism
