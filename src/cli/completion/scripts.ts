// Each script hands the words so far to `cordon __complete`, and so stays right across upgrades. The answer's first line
// is a `Kind`, and each other line a word, a tab and a description. No script evaluates or expands any of it.

const BASH = `_cordon() {
  local rest=\${COMP_LINE:0:COMP_POINT} words=() i piece kind word about
  # Bash also splits at = and :, so join what no space parted.
  for ((i = 0; i <= COMP_CWORD; i++)); do
    if [[ $i == 0 || $rest == [[:space:]]* ]]; then words+=(""); fi
    rest=\${rest#"\${rest%%[![:space:]]*}"}
    piece=\${rest:0:\${#COMP_WORDS[i]}}
    words[-1]+=$piece
    rest=\${rest:\${#piece}}
  done
  local typed=\${words[-1]%"$2"}
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\\t' read -r word about; do COMPREPLY+=("\${word#"$typed"}"); done
  } < <(command cordon __complete "\${words[@]:1}" 2>/dev/null)
  case $kind in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    programs) compopt -o filenames; mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
  esac
}
complete -F _cordon cordon
`;

const ZSH = `#compdef cordon
_cordon() {
  local -a lines described
  local line word about
  lines=("\${(@f)$(command cordon __complete "\${(@Q)words[2,CURRENT-1]}" "\${(Q)PREFIX}" 2>/dev/null)}")
  for line in "\${(@)lines[2,-1]}"; do
    word=\${line%%$'\\t'*}
    about=\${line#*$'\\t'}
    described+=("$word\${about:+:$about}")
  done
  (( $#described )) && _describe cordon described && return
  compset -P '--*='
  case $lines[1] in
    files) _files ;;
    folders) _files -/ ;;
    programs) _command_names -e ;;
  esac
}
if [[ $funcstack[1] == _cordon ]]; then _cordon "$@"; else compdef _cordon cordon; fi
`;

const FISH = `function __cordon_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    set -l lines (command cordon __complete $words "$current" 2>/dev/null)
    set -l kind $lines[1]
    set -e lines[1]
    string join \\n -- $lines
    set -q lines[1]; and return
    switch "$kind"
        case files
            __fish_complete_path "$current"
        case folders
            __fish_complete_directories "$current"
        case programs
            __fish_complete_command
    end
end
complete -c cordon -f -a '(__cordon_complete)'
`;

export const SCRIPTS: Record<"bash" | "zsh" | "fish", string> = { bash: BASH, zsh: ZSH, fish: FISH };
