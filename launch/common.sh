# What the launch scripts share. They source this file.
# shellcheck shell=bash

dry_run=false
python=python3
module=launch

fail() {
  echo "error: $1" >&2
  exit 1
}

# The script's opening comment.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  cat <<'END'
  --python=PATH  the Python that has hpejax; python3 by default
  --evaluate     run hpejax.evaluate instead of hpejax.launch
  --dry_run      print the commands, and run nothing
END
}

# shellcheck disable=SC2034  # The scripts read these.
common_option() {
  case $1 in
    --dry_run | --dry-run) dry_run=true ;;
    --python=*) python=${1#*=} ;;
    --evaluate) module=evaluate ;;
    -h | --help) usage && exit ;;
    *) fail "$1 is no option of this script. hpejax's own flags come after --; see --help." ;;
  esac
}

require_count() {
  [[ $2 =~ ^[1-9][0-9]*$ ]] || fail "$1 takes a positive number, not '$2'."
}

# The arguments as one line that any POSIX shell splits back into the same words.
quoted() {
  local word words=() quote="'" escaped="'\\''"
  for word; do
    [[ $word =~ ^[A-Za-z0-9_./:=,@%+-]+$ ]] || word="'${word//$quote/$escaped}'"
    words+=("$word")
  done
  printf '%s\n' "${words[*]}"
}

run() {
  if $dry_run; then quoted "$@"; else "$@"; fi
}
